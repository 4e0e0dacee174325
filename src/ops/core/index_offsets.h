#pragma once

#include <cstdint>
#include <vector>

#include "onnxquant/ir/tensor.h"

/// Turns the index tensors of the Gather and Scatter operators into checked positions, and
/// reads the elements there.
namespace onnxquant {

/// Stretches of a tensor's elements, all of one length.
struct Runs {
  std::vector<int64_t> offsets;
  int64_t length = 1;
  /// Of the runs laid end to end.
  Shape shape;
};

/// Maps a negative index into [0, length). Throws if it is out of range.
int64_t checked_index(int64_t index, int64_t length);

/// Each index replaces its own position along `axis`.
Runs element_runs(const Shape& data, const Tensor& indices, int64_t axis);

/// Each row of `indices` addresses the axes that follow the batch's.
Runs tuple_runs(const Shape& data, const Tensor& indices, int64_t batch_dims);

/// Takes the same runs from each of `blocks` equal parts of the data.
Tensor gather_runs(const Tensor& data, const Runs& runs, int64_t blocks = 1);

template <class Sizes>
Sizes with_axis_replaced(Sizes shape, int64_t axis, const Sizes& replacement) {
  const auto position = shape.erase(shape.begin() + normalize_axis(axis, std::ssize(shape)));
  shape.insert(position, replacement.begin(), replacement.end());
  return shape;
}

/// Gather, for indices of this shape.
Tensor take(const Tensor& data, int64_t axis, std::vector<int64_t> indices, const Shape& shape);

}  // namespace onnxquant
