// The stages of emit(), in their order.
#pragma once

#include <span>

#include "onnxquant/pattern/layer.h"
#include "onnxquant/quant/plan/plan.h"

namespace onnxquant {

/// A layer as it was before the model changed.
struct PlannedLayer {
  Layer layer;
  const NodePlan& planned;
  const QuantizedWeights& weights;
};

/// Makes what computes in float16 or bfloat16 compute in float32, and keeps every graph's
/// interface. Returns whether there was any float16.
bool widen_floats(Model& model);

void emit_pairs(Model& model, const Plan& plan);

void emit_layers(Model& model, const Plan& plan, std::span<const PlannedLayer> layers);

/// Makes the layers, and what follows from them, compute in float16 wherever that is safe.
void narrow_floats(Model& model, const Plan& plan);

}  // namespace onnxquant
