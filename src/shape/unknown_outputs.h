#pragma once

#include "onnxquant/ops/shape_context.h"

namespace onnxquant {

/// Types the outputs of an operator that has no shape rule, from the nodes that read them, or else
/// from the element type and rank that the file declares. Declared sizes are never believed, since
/// passes fold what inference calls constant.
void infer_unknown_outputs(ShapeContext& context);

/// Only the kind and the element type.
Type declared_kind(const Value& value);

}  // namespace onnxquant
