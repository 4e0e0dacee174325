#pragma once

#include <vector>

#include "onnxquant/ir/model.h"

namespace onnxquant {

/// A tensor that has one name in both models.
struct SharedValue {
  const Value* reference = nullptr;
  const Value* quantized = nullptr;
};

/// One quantized layer with its Q/DQ nodes, cut out between tensors that the float model has too.
/// Run on the float model's tensors, it shows the error that this layer alone adds.
struct Segment {
  const Node* layer = nullptr;
  /// Of the quantized model, in execution order.
  std::vector<const Node*> nodes;
  std::vector<SharedValue> inputs;
  /// Here the quantized side is taken after the pair that follows it, if there is one.
  SharedValue output;
  /// The QuantizeLinear of the layer's data; null if there is none.
  const Node* input_quantizer = nullptr;
};

/// Leaves out a layer whose neighbourhood shares no names with the float model.
std::vector<Segment> find_segments(const Model& reference, const Model& quantized);

}  // namespace onnxquant
