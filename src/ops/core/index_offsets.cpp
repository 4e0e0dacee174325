#include "index_offsets.h"

#include <algorithm>
#include <utility>

#include "element_copy.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/support/error.h"

namespace onnxquant {

int64_t checked_index(int64_t index, int64_t length) {
  require(index >= -length && index < length, "the index ", index,
          " is out of range for a size of ", length);
  return index < 0 ? index + length : index;
}

Runs element_runs(const Shape& data, const Tensor& indices, int64_t axis) {
  const int at = normalize_axis(axis, std::ssize(data));
  Runs runs{indices.to_ints(), 1, indices.shape()};
  bool fits = runs.shape.size() == data.size();
  for (int i = 0; i < indices.rank() && fits; ++i) fits = i == at || runs.shape[i] <= data[i];
  require(fits, "indices of shape ", runs.shape, " do not fit data of shape ", data);
  if (runs.offsets.empty()) return runs;

  Shape strides = strides_of(data);
  const int64_t axis_stride = std::exchange(strides[at], 0);
  const std::span row_shape = std::span(runs.shape).first(data.size() - 1);
  Shape row(row_shape.size(), 0);
  auto offset = runs.offsets.begin();
  do {
    int64_t base = 0;
    for (size_t i = 0; i < row.size(); ++i) base += row[i] * strides[i];
    for (int64_t i = 0; i < runs.shape.back(); ++i, ++offset) {
      *offset = base + i * strides.back() + checked_index(*offset, data[at]) * axis_stride;
    }
  } while (next_index(row, row_shape));
  return runs;
}

Runs tuple_runs(const Shape& data, const Tensor& indices, int64_t batch_dims) {
  const Shape& shape = indices.shape();
  require(batch_dims >= 0 && batch_dims < indices.rank() &&
              shape.back() <= std::ssize(data) - batch_dims &&
              std::equal(shape.begin(), shape.begin() + batch_dims, data.begin()),
          "indices of shape ", shape, " do not fit data of shape ", data);
  const int64_t width = shape.back();
  const std::span rest = std::span(data).subspan(batch_dims + width);
  Runs runs{{}, element_count(rest), Shape(shape.begin(), shape.end() - 1)};
  const int64_t count = element_count(runs.shape);
  runs.shape.insert(runs.shape.end(), rest.begin(), rest.end());
  if (count == 0) return runs;
  require(width > 0, "indices of shape ", shape, " name no axis");

  const std::vector<int64_t> tuples = indices.to_ints();
  const int64_t per_batch = count / element_count(std::span(data).first(batch_dims));
  runs.offsets.resize(count);
  for (int64_t i = 0; i < count; ++i) {
    int64_t run = i / per_batch;
    for (int64_t k = 0; k < width; ++k) {
      const int64_t length = data[batch_dims + k];
      run = run * length + checked_index(tuples[i * width + k], length);
    }
    runs.offsets[i] = run * runs.length;
  }
  return runs;
}

Tensor gather_runs(const Tensor& data, const Runs& runs, int64_t blocks) {
  return move_elements({&data, 1}, [&](std::span<const Tensor> sources) {
    Tensor result = Tensor::uninitialized(sources[0].type(), runs.shape);
    if (result.size() == 0) return result;
    const int64_t bytes = element_bytes(result);
    const int64_t run_bytes = runs.length * bytes;
    char* to = result.mutable_bytes();
    for (int64_t block = 0; block < blocks; ++block) {
      const char* from = sources[0].bytes().data() + data.size() / blocks * block * bytes;
      for (const int64_t offset : runs.offsets) {
        copy_bytes(to, from + offset * bytes, run_bytes);
        to += run_bytes;
      }
    }
    return result;
  });
}

Tensor take(const Tensor& data, int64_t axis, std::vector<int64_t> indices, const Shape& shape) {
  const auto [outer, length, inner] = split_at_axis(data.shape(), axis);
  for (int64_t& index : indices) index = checked_index(index, length) * inner;
  return gather_runs(
      data, {std::move(indices), inner, with_axis_replaced(data.shape(), axis, shape)}, outer);
}

}  // namespace onnxquant
