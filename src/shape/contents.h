#pragma once

#include "onnxquant/ops/operator.h"

namespace onnxquant {

/// Follows the elements of small integer tensors through arithmetic and through operators that only
/// move them. Call it after the operator's shape rule.
void infer_contents(const Operator& op, ShapeContext& context);

/// Whether the type's contents agree with its shape and fit its element type.
bool has_sound_contents(const Type& type);

}  // namespace onnxquant
