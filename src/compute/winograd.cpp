// Winograd convolution, F(4x4, 3x3): 36 matrix products, one for each position of a transformed
// tile, do a 3x3 convolution in a quarter of the multiplications. Transformed filters are four
// times as large as the weights, so they last only for the call: making them costs about as much as
// reading them from memory would.
#include "winograd.h"

#include <algorithm>
#include <vector>

#include "onnxquant/support/parallel.h"
#include "scratch.h"

namespace onnxquant::compute {
namespace {

/// How many output channels are made at a time from filters that were transformed beforehand.
constexpr int64_t kOutputsAtOnce = 48;
constexpr int64_t kMostTransformedBytes = 64 << 20;

int64_t tiles_along(const Convolution& conv, int axis) {
  return divide_up(conv.window.output[axis], kTileOutputs);
}

int64_t tile_count(const Convolution& conv) {
  return conv.batch * tiles_along(conv, 0) * tiles_along(conv, 1);
}

/// One matrix for each position.
class Positions {
 public:
  /// An odd number of cache lines apart, they fall into different cache sets.
  explicit Positions(int64_t floats)
      : stride_((divide_up(floats, kMostLanes) | 1) * kMostLanes),
        scratch_(stride_ * kTilePositions) {}
  float* at(int64_t position) const { return scratch_.data() + position * stride_; }
  int64_t stride() const { return stride_; }

 private:
  int64_t stride_;
  Scratch scratch_;
};

void place_tile(const Convolution& conv, int64_t tile, int lane, TileGroup& group) {
  const Window& window = conv.window;
  const int64_t across = tiles_along(conv, 1);
  const int64_t down = tiles_along(conv, 0);
  const int64_t image = tile / (across * down);
  const int64_t row = tile / across % down * kTileOutputs;
  const int64_t column = tile % across * kTileOutputs;
  const int64_t top = row - window.pads_before[0];
  const int64_t left = column - window.pads_before[1];
  for (int i = 0; i < kTileInputs; ++i) {
    group.row_masks[i][lane] = top + i >= 0 && top + i < window.input[0] ? -1 : 0;
    group.column_masks[i][lane] = left + i >= 0 && left + i < window.input[1] ? -1 : 0;
  }
  group.input_offsets[lane] =
      (image * conv.inputs * window.input[0] + top) * window.input[1] + left;
  group.output_offsets[lane] =
      (image * conv.outputs * window.output[0] + row) * window.output[1] + column;
  group.output_rows[lane] = std::min<int64_t>(kTileOutputs, window.output[0] - row);
  group.output_columns[lane] = std::min<int64_t>(kTileOutputs, window.output[1] - column);
}

/// Some tiles of the input, transformed in all channels.
class TileBlock {
 public:
  TileBlock(const Convolution& conv, int64_t first, int64_t count, const float* x)
      : conv_(conv),
        count_(count),
        groups_(divide_up(count, isa_.lanes)),
        row_stride_(std::min<int64_t>(isa_.panel_columns, round_up(count, isa_.lanes))),
        inputs_(conv.inputs * row_stride_ * divide_up(count, isa_.panel_columns)) {
    for (int64_t tile = 0; tile < round_up(count, isa_.lanes); ++tile) {
      TileGroup& group = groups_[tile / isa_.lanes];
      place_tile(conv, first + std::min(tile, count - 1), tile % isa_.lanes, group);
      if (tile >= count) group.output_rows[tile % isa_.lanes] = 0;
    }
    parallel_for(conv.inputs, 32, [&](int64_t begin, int64_t end) {
      const FlushDenormals flush;
      for (int64_t channel = begin; channel < end; ++channel) transform_channel(channel, x);
    });
  }

  /// Makes `outputs` channels from `first` on, whose filters start at `offset` in `filters`.
  void convolve(const Positions& filters, int64_t offset, int64_t first, int64_t outputs,
                const Region& upcoming, float* y) const {
    const int64_t columns = round_up(count_, isa_.lanes);
    const Positions products(outputs * columns);
    const int64_t share = divide_up(upcoming.rows, kTilePositions);
    for (int64_t position = 0; position < kTilePositions; ++position) {
      Block block{.rows = outputs,
                  .columns = count_,
                  .depth = conv_.inputs,
                  .a = filters.at(position) + offset,
                  .a_stride = conv_.inputs,
                  .b = {inputs_.at(position), row_stride_, conv_.inputs * row_stride_},
                  .c = products.at(position),
                  .c_stride = columns};
      if (position * share < upcoming.rows) {
        block.upcoming = {upcoming.data + position * share * upcoming.stride, share,
                          upcoming.columns, upcoming.stride};
      }
      isa_.multiply(block);
    }
    const Shape& plane = conv_.window.output;
    for (int64_t channel = first; channel < first + outputs; ++channel) {
      const float* product = products.at(0) + (channel - first) * columns;
      for (size_t group = 0; group < groups_.size(); ++group) {
        isa_.transform_output(groups_[group], product + group * isa_.lanes, products.stride(),
                              conv_.bias ? conv_.bias[channel] : 0, conv_.clamp,
                              y + channel * plane[0] * plane[1], plane[1]);
      }
    }
  }

 private:
  void transform_channel(int64_t channel, const float* x) const {
    const int64_t width = conv_.window.input[1];
    const int64_t plane = conv_.window.input[0] * width;
    const int64_t size = conv_.batch * conv_.inputs * plane;
    for (size_t index = 0; index < groups_.size(); ++index) {
      const TileGroup& group = groups_[index];
      const int64_t column = index * isa_.lanes;
      float* positions = inputs_.at(0) + column % isa_.panel_columns +
                         (column / isa_.panel_columns * conv_.inputs + channel) * row_stride_;
      const int64_t begin = channel * plane + group.input_offsets[0];
      const int64_t end = channel * plane + group.input_offsets[isa_.lanes - 1] +
                          (kTileInputs - 1) * width + kTileInputs;
      if (begin >= 0 && end <= size) {
        isa_.transform_input(group, x + channel * plane, width, 2 * plane, positions,
                             inputs_.stride());
      } else {
        transform_at_edge(group, {x, static_cast<size_t>(size)}, channel * plane, positions);
      }
    }
  }

  /// For tiles whose padding lies outside the tensor, where it may not even be read.
  void transform_at_edge(TileGroup group, std::span<const float> x, int64_t start,
                         float* positions) const {
    float copies[kMostLanes * kTilePositions] = {};
    for (int lane = 0; lane < isa_.lanes; ++lane) {
      for (int row = 0; row < kTileInputs; ++row) {
        const int64_t source = start + group.input_offsets[lane] + row * conv_.window.input[1];
        for (int column = 0; column < kTileInputs; ++column) {
          if ((group.row_masks[row][lane] & group.column_masks[column][lane]) == 0) continue;
          copies[lane * kTilePositions + row * kTileInputs + column] = x[source + column];
        }
      }
      group.input_offsets[lane] = lane * kTilePositions;
    }
    isa_.transform_input(group, copies, kTileInputs, 0, positions, inputs_.stride());
  }

  const Kernels& isa_ = kernels();
  const Convolution& conv_;
  int64_t count_;
  std::vector<TileGroup> groups_;
  int64_t row_stride_;
  Positions inputs_;
};

/// With few tiles, each strip of filters is transformed, used while it is in the cache, and
/// dropped.
void convolve_few_tiles(const Convolution& conv, const float* x, float* y) {
  const TileBlock tiles(conv, 0, tile_count(conv), x);
  parallel_for(conv.outputs, kernels().strip_rows, [&](int64_t begin, int64_t end) {
    const FlushDenormals flush;
    const Positions filters((end - begin) * conv.inputs);
    kernels().transform_filters(conv.weights + begin * conv.inputs * 9, (end - begin) * conv.inputs,
                                filters.at(0), filters.stride());
    const int64_t next_floats = std::min(end - begin, conv.outputs - end) * conv.inputs * 9;
    const Region next{conv.weights + end * conv.inputs * 9, next_floats / 16, 16, 16};
    tiles.convolve(filters, 0, begin, end - begin, next, y);
  });
}

void convolve_many_tiles(const Convolution& conv, const float* x, float* y) {
  const Kernels& isa = kernels();
  const Positions filters(conv.outputs * conv.inputs);
  parallel_for(conv.outputs * conv.inputs, 4096, [&](int64_t begin, int64_t end) {
    const FlushDenormals flush;
    isa.transform_filters(conv.weights + begin * 9, end - begin, filters.at(0) + begin,
                          filters.stride());
  });
  // A last block of less than a vector joins the one before it.
  const int64_t tiles = tile_count(conv);
  const int64_t block_tiles = round_up(48, isa.panel_columns);
  const int64_t blocks = divide_up(tiles - isa.lanes, block_tiles);
  parallel_for_each(blocks, [&](int64_t index) {
    const int64_t first = index * block_tiles;
    const TileBlock block(conv, first, index + 1 < blocks ? block_tiles : tiles - first, x);
    parallel_for(conv.outputs, kOutputsAtOnce, [&](int64_t begin, int64_t end) {
      const FlushDenormals flush;
      block.convolve(filters, begin * conv.inputs, begin, end - begin, {}, y);
    });
  });
}

}  // namespace

bool suits_winograd(const Convolution& conv) {
  const Window& window = conv.window;
  const Shape ones = {1, 1};
  if (window.kernel != Shape{3, 3} || window.strides != ones || window.dilations != ones ||
      conv.groups != 1 || conv.is_exact) {
    return false;
  }
  // The tiles' offsets must rise from one to the next.
  if (std::ranges::max(window.pads_before) > 1 || std::ranges::max(window.pads_after) > 1) {
    return false;
  }
  if (conv.inputs * conv.outputs > kMostTransformedBytes / kTilePositions / 4) return false;
  // In multiplications for each pair of an input and an output channel.
  const int64_t lanes = kernels().lanes;
  const double per_tile = kTilePositions + 400.0 / conv.outputs + 400.0 / conv.inputs;
  const double cost = per_tile * round_up(tile_count(conv), lanes) + 16 * lanes;
  return cost < 8.0 * conv.batch * element_count(window.output);
}

void convolve_by_winograd(const Convolution& conv, const float* x, float* y) {
  if (tile_count(conv) <= 2 * kMostLanes) return convolve_few_tiles(conv, x, y);
  convolve_many_tiles(conv, x, y);
}

}  // namespace onnxquant::compute
