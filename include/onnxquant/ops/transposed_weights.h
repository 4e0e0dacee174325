// Internal header: not installed, and free to change.
#pragma once

#include "onnxquant/ir/graph.h"

namespace onnxquant {

/// The constant matrix that a Transpose turns into this value, or null. Tied weights stay in that
/// form, so that they are stored once.
inline Value* transposed_weights(const Value* value) {
  const Node* node = value ? value->producer() : nullptr;
  const Tensor* matrix = node && node->is("Transpose") ? node->constant_input(0) : nullptr;
  if (!matrix || matrix->rank() != 2 || !is_floating(matrix->type())) return nullptr;
  const bool swaps =
      !node->attributes.has("perm") || node->attributes.get_ints("perm") == Shape{1, 0};
  return swaps ? node->input(0) : nullptr;
}

}  // namespace onnxquant
