// Internal header: not installed, and free to change.
#pragma once

#include "onnxquant/ir/model.h"
#include "onnxquant/quant/plan/plan.h"

namespace onnxquant {

/// Writes a plan, with its numbers, into its model or a clone of that, and runs the target's
/// passes. It decides nothing. Nodes and values keep their ids and names; a pair's result is a new
/// value.
void emit(Model& model, const Plan& plan);

}  // namespace onnxquant
