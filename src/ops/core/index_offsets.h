#pragma once

#include <cstdint>
#include <vector>

#include "onnxquant/ir/tensor.h"

/// Turns the index tensors of the Gather and Scatter operators into checked positions.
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

}  // namespace onnxquant
