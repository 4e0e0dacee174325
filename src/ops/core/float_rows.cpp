#include "float_rows.h"

#include <algorithm>
#include <numeric>

#include "elementwise.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/support/parallel.h"

namespace onnxquant {

Tensor map_rows(const Tensor& x, int64_t first_axis, RowFunction function) {
  if (!is_floating(x.type())) fail_on_unsupported_type(x.type());
  if (x.size() == 0) return x;
  const Tensor floats = x.cast(DataType::kFloat);
  Tensor y = Tensor::uninitialized(DataType::kFloat, x.shape());
  const int64_t length = element_count(std::span(x.shape()).subspan(first_axis));
  parallel_for(x.size() / length, kElementsPerTask / length, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      function(row, floats.values<float>().subspan(row * length, length),
               y.mutable_data<float>() + row * length);
    }
  });
  return y.cast(x.type());
}

Tensor map_along(const Tensor& x, const std::vector<int64_t>& axes, RowFunction function) {
  std::vector<bool> is_along(x.rank());
  for (const int64_t axis : axes) is_along[normalize_axis(axis, x.rank())] = true;
  std::vector<int64_t> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  const auto along =
      std::ranges::stable_partition(order, [&](int64_t axis) { return !is_along[axis]; });
  const int64_t first_axis = along.begin() - order.begin();
  if (std::ranges::is_sorted(order)) return map_rows(x, first_axis, function);
  std::vector<int64_t> inverse(order.size());
  for (size_t axis = 0; axis < order.size(); ++axis) inverse[order[axis]] = axis;
  return transpose(map_rows(transpose(x, order), first_axis, function), inverse);
}

}  // namespace onnxquant
