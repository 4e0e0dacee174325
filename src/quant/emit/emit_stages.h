// The stages of emit(), in their order.
#pragma once

#include <span>

#include "onnxquant/quant/layer.h"
#include "onnxquant/quant/plan.h"

namespace onnxquant {

/// Makes what computes in float16 or bfloat16 compute in float32, and keeps every graph's
/// interface. Returns whether there was any float16.
bool widen_floats(Model& model);

void emit_pairs(Model& model, const Plan& plan);

/// Keeps a runtime from quantizing float nodes that stand between pairs.
void guard_float_nodes(Model& model, const Plan& plan);

/// `layers` has the view of each of the plan's layers, from before the model changed.
void emit_layers(Model& model, const Plan& plan, std::span<const Layer> layers);

void emit_recurrent_layers(Model& model, const Plan& plan);

/// Keeps a runtime from the rewrites that it gets wrong.
void guard_against_optimizer(Model& model);

void spell_out_hard_sigmoids(Model& model);

/// Makes the layers, and what follows from them, compute in float16 wherever that is safe.
void narrow_floats(Model& model, const Plan& plan);

}  // namespace onnxquant
