// Internal header: not installed, and free to change.
#pragma once

#include <string>
#include <vector>

#include "onnxquant/ir/model.h"

namespace onnxquant {

/// A tensor at which a quantized model is compared with the float one.
struct Probe {
  std::string name;
  /// Otherwise it is what a selection (NMS, TopK, a threshold) or an unknown operator reads.
  bool is_model_output = true;
  /// For a model output: whether a selection comes before it.
  bool follows_selection = false;
  /// For the others: the float model's node that reads it, and as which input.
  const Node* reader = nullptr;
  size_t input = 0;
  /// For a model output of floats: whether its only selections are thresholds, which leave every
  /// element in its place. Its SQNR is then that of the quantized model's own decisions.
  bool is_thresholded = false;
};

struct Probes {
  /// The model's outputs in order, then the others.
  std::vector<Probe> judged;
  /// Integers and booleans computed from floats, such as the indices that NMS keeps. The least
  /// error changes them, and then the shape and order of all that follows. So the quantized model
  /// is run on the float model's decisions, and judged on the floats that these are made from.
  std::vector<std::string> decisions;
};

/// Takes the prepared float model.
Probes find_probes(const Model& model);

}  // namespace onnxquant
