// Internal header: not installed, and free to change.
#pragma once

#include "onnxquant/compute/vector.h"
#include "onnxquant/ir/tensor.h"

/// Element-wise operators for those that are built on them. They check their arguments.
namespace onnxquant {

/// With broadcasting, for two tensors of one numeric type other than the 16-bit floats.
Tensor combine(compute::Binary function, const Tensor& a, const Tensor& b);

}  // namespace onnxquant
