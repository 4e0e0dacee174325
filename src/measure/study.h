#pragma once

#include <span>
#include <vector>

#include "onnxquant/pattern/states.h"
#include "rows.h"

namespace onnxquant {

/// A float model and a few of its runs: all that there is to tell what its outputs are.
struct Study {
  const Value& value(size_t probe) const;
  /// The largest of the probe's tensors. Null if no run gave it.
  const Tensor* example(size_t probe) const;

  const Model& model;
  const Probes& probes;
  /// Of the first run.
  const Feeds& feeds;
  std::span<const Trace> traces;
  const StateLinks& fed_back;
};

/// The node that gave a value its meaning, before it was moved, scaled, averaged or cast.
struct Origin {
  /// Null for a model input.
  const Node* node = nullptr;
  bool is_transposed = false;
};
Origin origin_of(const Value& value);

/// Whether a Sigmoid or Softmax stands between the value and the layers before it.
bool is_squashed(const Value& value);

struct Part {
  View view;
  const Value* value = nullptr;
};
/// What was concatenated to make a probe, or else the whole of it.
std::vector<Part> parts_of(const Study& study, size_t probe);

/// For each of the model's outputs, whether it is a cache or a state for the next run to read.
std::vector<bool> find_states(const Study& study);

}  // namespace onnxquant
