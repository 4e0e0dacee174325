#include "channels.h"

#include <algorithm>
#include <cmath>

#include "onnxquant/compute/vector.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/support/parallel.h"

namespace onnxquant {
namespace {

using compute::kInfinity;

constexpr int64_t kElementsPerPiece = 1 << 16;

/// One channel of one tensor.
struct Moments {
  float min = kInfinity;
  float max = -kInfinity;
  double sum = 0;
  double square_sum = 0;
};

void add_extremes(ChannelStatistics& channels, size_t c, float min, float max) {
  channels.second_min[c] = std::min(channels.second_min[c], std::max(channels.min[c], min));
  channels.second_max[c] = std::max(channels.second_max[c], std::min(channels.max[c], max));
  channels.min[c] = std::min(channels.min[c], min);
  channels.max[c] = std::max(channels.max[c], max);
}

void add_moments(ChannelStatistics& channels, size_t c, const Moments& moments) {
  // Adding 0 turns -0 into +0, so that it does not matter which of them came first.
  add_extremes(channels, c, moments.min + 0.0F, moments.max + 0.0F);
  channels.sum[c].add(moments.sum);
  channels.square_sum[c].add(moments.square_sum);
}

/// For channels that are stretches of memory.
void add_planes(ChannelStatistics& channels, const float* data, const AxisSplit& split) {
  const int64_t grain = kElementsPerPiece / (split.outer * split.inner);
  parallel_for(split.length, grain, [&](int64_t begin, int64_t end) {
    for (int64_t c = begin; c < end; ++c) {
      Moments moments;
      for (int64_t outer = 0; outer < split.outer; ++outer) {
        const std::span plane(data + (outer * split.length + c) * split.inner, split.inner);
        const compute::Summary summary = compute::summarize(plane);
        moments.min = std::min(moments.min, summary.min);
        moments.max = std::max(moments.max, summary.max);
        moments.sum += summary.sum;
        moments.square_sum += compute::sum_of_squares(plane);
      }
      add_moments(channels, c, moments);
    }
  });
}

constexpr int64_t kColumnsPerPiece = 256;

/// Adds a few rows of some columns, in float, which is exact enough for so few.
void add_rows(const float* data, int64_t rows, int64_t stride, std::span<Moments> columns) {
  std::array<float, kColumnsPerPiece> min;
  std::array<float, kColumnsPerPiece> max;
  std::array<float, kColumnsPerPiece> sum{};
  std::array<float, kColumnsPerPiece> square_sum{};
  min.fill(kInfinity);
  max.fill(-kInfinity);
  for (int64_t row = 0; row < rows; ++row) {
    for (size_t c = 0; c < columns.size(); ++c) {
      const float value = data[row * stride + c];
      min[c] = min[c] < value ? min[c] : value;
      max[c] = max[c] > value ? max[c] : value;
      sum[c] += value;
      square_sum[c] += value * value;
    }
  }
  for (size_t c = 0; c < columns.size(); ++c) {
    columns[c] = {std::min(columns[c].min, min[c]), std::max(columns[c].max, max[c]),
                  columns[c].sum + sum[c], columns[c].square_sum + square_sum[c]};
  }
}

/// For channels on the last axis.
void add_columns(ChannelStatistics& channels, const float* data, const AxisSplit& split) {
  constexpr int64_t kRowsInFloat = 128;
  const int64_t grain = std::max(kColumnsPerPiece, kElementsPerPiece / split.outer);
  parallel_for(split.length, grain, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += kColumnsPerPiece) {
      std::array<Moments, kColumnsPerPiece> storage;
      const std::span columns(storage.data(), std::min(kColumnsPerPiece, end - first));
      for (int64_t row = 0; row < split.outer; row += kRowsInFloat) {
        add_rows(data + row * split.length + first, std::min(kRowsInFloat, split.outer - row),
                 split.length, columns);
      }
      for (size_t c = 0; c < columns.size(); ++c) add_moments(channels, first + c, columns[c]);
    }
  });
}

}  // namespace

ChannelStatistics make_channels(int axis, size_t count) {
  const std::vector<float> above(count, kInfinity);
  const std::vector<float> below(count, -kInfinity);
  const std::vector<FixedSum> zeros(count);
  return {.axis = axis,
          .min = above,
          .max = below,
          .second_min = above,
          .second_max = below,
          .sum = zeros,
          .square_sum = zeros};
}

void add_to_channels(ChannelStatistics& channels, const Tensor& tensor) {
  const AxisSplit split = split_at_axis(tensor.shape(), channels.axis);
  channels.elements += split.outer * split.inner;
  (split.inner == 1 ? add_columns : add_planes)(channels, tensor.data<float>(), split);
}

void merge_channels(ChannelStatistics& channels, const ChannelStatistics& other) {
  channels.elements += other.elements;
  for (size_t c = 0; c < channels.size(); ++c) {
    add_extremes(channels, c, other.min[c], other.max[c]);
    add_extremes(channels, c, other.second_min[c], other.second_max[c]);
    channels.sum[c].merge(other.sum[c]);
    channels.square_sum[c].merge(other.square_sum[c]);
  }
}

}  // namespace onnxquant
