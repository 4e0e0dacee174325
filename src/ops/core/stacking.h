#pragma once

#include <vector>

#include "onnxquant/ir/tensor.h"

namespace onnxquant {

/// Joins tensors of one shape along a new axis. There must be at least one.
Tensor stack(std::vector<Tensor> parts, int64_t axis);
/// The part at one index of an axis, without that axis.
Tensor unstack(const Tensor& source, int64_t axis, int64_t index);

}  // namespace onnxquant
