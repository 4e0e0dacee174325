// Internal header: not installed, and free to change.
#pragma once

#include <span>

#include "onnxquant/ir/tensor.h"

namespace onnxquant {

/// Row-major, in elements.
Shape strides_of(const Shape& shape);

/// NumPy's rule. Throws if the shapes do not fit.
Shape broadcast_shape(const Shape& a, const Shape& b);

/// The strides that read `shape` as if it were `target`: 0 along what is repeated. Throws if it
/// does not broadcast to that.
Shape broadcast_strides(const Shape& shape, const Shape& target);

/// A shape seen as [outer, length, inner] around one axis.
struct AxisSplit {
  int64_t outer;
  int64_t length;
  int64_t inner;
};
AxisSplit split_at_axis(const Shape& shape, int64_t axis);

/// Steps an index through a shape in row-major order. Returns false after the last one.
bool next_index(std::span<int64_t> index, std::span<const int64_t> shape);

/// Copies out the elements at offset + index * strides, for any element type. The caller makes
/// sure that these lie inside `source`.
Tensor copy_strided(const Tensor& source, Shape shape, const Shape& strides, int64_t offset = 0);
/// Throws unless `order` is a permutation of the axes.
Tensor transpose(const Tensor& source, const std::vector<int64_t>& order);
Tensor broadcast_to(const Tensor& source, const Shape& shape);
/// Throws if the parts do not fit together.
Tensor concatenate(const std::vector<Tensor>& parts, int64_t axis);
/// Throws unless 0 <= begin <= end <= the axis's length.
Tensor slice_axis(const Tensor& source, int64_t axis, int64_t begin, int64_t end);

}  // namespace onnxquant
