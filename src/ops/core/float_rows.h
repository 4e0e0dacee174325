#pragma once

#include <span>

#include "onnxquant/ir/tensor.h"
#include "onnxquant/support/function_ref.h"

namespace onnxquant {

using RowFunction = FunctionRef<void(int64_t row, std::span<const float> x, float* y)>;

/// A tensor like `x`, made in float32 from each row of its axes from `first_axis` on, on the
/// available threads. Empty rows are skipped.
Tensor map_rows(const Tensor& x, int64_t first_axis, RowFunction function);

/// The same for rows that run along the given axes, wherever they are.
Tensor map_along(const Tensor& x, const std::vector<int64_t>& axes, RowFunction function);

}  // namespace onnxquant
