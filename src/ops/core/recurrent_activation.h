#pragma once

#include <span>
#include <string>
#include <vector>

#include "onnxquant/ir/attributes.h"

namespace onnxquant {

/// A function that RNN, GRU and LSTM name in their `activations`.
struct RecurrentActivation {
  void (*function)(std::span<float> values, float alpha, float beta);
  float alpha;
  float beta;

  void apply(std::span<float> values) const { function(values, alpha, beta); }
};

/// As many for each direction as there are defaults.
std::vector<RecurrentActivation> read_recurrent_activations(
    const Attributes& attributes, const std::vector<std::string>& defaults, size_t directions);

}  // namespace onnxquant
