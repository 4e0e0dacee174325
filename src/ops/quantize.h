#pragma once

#include <span>

#include "onnxquant/compute/vector.h"
#include "onnxquant/ir/tensor.h"

namespace onnxquant {

/// The uint8 grid that DynamicQuantizeLinear chooses for these values.
compute::Grid dynamic_grid(std::span<const float> values);

/// QuantizeLinear with one scale, to the zero point's type.
Tensor quantize_tensor(const Tensor& values, const Tensor& scale, const Tensor& zero_point);

}  // namespace onnxquant
