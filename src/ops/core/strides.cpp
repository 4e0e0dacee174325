#include "onnxquant/ops/strides.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "element_copy.h"
#include "onnxquant/support/error.h"

namespace onnxquant {

Shape strides_of(const Shape& shape) {
  element_count(shape);  // Throws where a stride would overflow.
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  }
  return strides;
}

Shape broadcast_shape(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  const size_t offset = result.size() - shorter.size();
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& dim = result[offset + i];
    require(dim == shorter[i] || dim == 1 || shorter[i] == 1, "the shapes ", a, " and ", b,
            " do not broadcast");
    if (dim == 1) dim = shorter[i];
  }
  return result;
}

Shape broadcast_strides(const Shape& shape, const Shape& target) {
  require(shape.size() <= target.size(), "the shape ", shape, " does not broadcast to ", target);
  const Shape own = strides_of(shape);
  const size_t offset = target.size() - shape.size();
  Shape strides(target.size(), 0);
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    require(shape[i] == target[offset + i], "the shape ", shape, " does not broadcast to ", target);
    strides[offset + i] = own[i];
  }
  return strides;
}

AxisSplit split_at_axis(const Shape& shape, int64_t axis) {
  const size_t at = normalize_axis(axis, std::ssize(shape));
  const std::span dims(shape);
  return {element_count(dims.first(at)), shape[at], element_count(dims.subspan(at + 1))};
}

bool next_index(std::span<int64_t> index, std::span<const int64_t> shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

Tensor transpose(const Tensor& source, const std::vector<int64_t>& order) {
  std::vector<int64_t> axes(source.rank());
  std::iota(axes.begin(), axes.end(), 0);
  require(std::ranges::is_permutation(order, axes), order, " is not an order of ", source.rank(),
          " axes");
  const Shape own = strides_of(source.shape());
  Shape shape;
  Shape strides;
  for (const int64_t axis : order) {
    shape.push_back(source.shape()[axis]);
    strides.push_back(own[axis]);
  }
  return copy_strided(source, std::move(shape), strides);
}

Tensor broadcast_to(const Tensor& source, const Shape& shape) {
  return copy_strided(source, shape, broadcast_strides(source.shape(), shape));
}

Tensor concatenate(const std::vector<Tensor>& parts, int64_t axis) {
  require(!parts.empty(), "there is nothing to concatenate");
  const int at = normalize_axis(axis, parts[0].rank());
  // As in ONNX Runtime, the other dims of an empty part need not fit.
  const auto filled = std::ranges::find_if(parts, [](const Tensor& part) { return part.size(); });
  const Tensor& model = filled == parts.end() ? parts[0] : *filled;
  Shape shape = model.shape();
  int64_t length = 0;
  for (const Tensor& part : parts) {
    require(part.type() == model.type(), "cannot concatenate ", model.type(), " and ", part.type());
    bool fits = part.rank() == parts[0].rank() && part.rank() == model.rank();
    if (fits && (part.size() > 0 || part.shape()[at] > 0)) {
      shape[at] = part.shape()[at];
      fits = part.shape() == shape && !__builtin_add_overflow(length, shape[at], &length);
    }
    require(fits, "cannot concatenate the shapes ", model.shape(), " and ", part.shape(),
            " along axis ", axis);
  }
  shape[at] = length;
  if (shape == model.shape()) return model;

  return move_elements(parts, [&](std::span<const Tensor> sources) {
    Tensor result = Tensor::uninitialized(sources[0].type(), shape);
    if (result.size() == 0) return result;
    const int64_t rows = split_at_axis(shape, at).outer;
    const size_t result_row = result.bytes().size() / rows;
    char* column = result.mutable_bytes();
    for (const Tensor& source : sources) {
      const size_t row = source.bytes().size() / rows;
      for (int64_t i = 0; i < rows && row > 0; ++i) {
        copy_bytes(column + i * result_row, source.bytes().data() + i * row, row);
      }
      column += row;
    }
    return result;
  });
}

Tensor slice_axis(const Tensor& source, int64_t axis, int64_t begin, int64_t end) {
  const int at = normalize_axis(axis, source.rank());
  Shape shape = source.shape();
  require(0 <= begin && begin <= end && end <= shape[at], "cannot take ", begin, " to ", end,
          " along axis ", axis, " of the shape ", shape);
  const Shape strides = strides_of(shape);
  shape[at] = end - begin;
  return copy_strided(source, std::move(shape), strides, begin * strides[at]);
}

}  // namespace onnxquant
