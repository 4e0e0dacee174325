#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "onnxquant/pattern/layer.h"

namespace onnxquant {

/// Channels are processed side by side, so that the loops vectorize whatever the layout.
constexpr int kLanes = 32;
using Lanes = std::array<float, kLanes>;

/// Up to kLanes channels of one group.
struct Tile {
  int64_t group = 0;
  int64_t first = 0;
  int64_t width = 0;
};

/// Any layer's weights as channels (along Layer::weight_axis), each a walk of steps in the order
/// of an integer kernel: tap by tap, and within a tap by input. A MatMul's batches count as taps.
struct WeightWalk {
  explicit WeightWalk(const Layer& layer);

  int64_t steps() const { return taps * inputs; }
  int64_t offset(int64_t channel, int64_t tap, int64_t input) const {
    return channel * channel_stride + channel / (channels / groups) * group_gap + tap * tap_stride +
           input * input_stride;
  }
  std::vector<Tile> tiles() const;
  /// One entry for each step, with zeros in spare lanes and in place of what is not finite.
  /// Weights are divided by their input's divisor, if there are any.
  void gather(const float* weights, const Tile& tile, std::span<const float> divisors,
              std::vector<Lanes>& steps) const;

  int64_t channels = 1;
  int64_t groups = 1;
  int64_t taps = 1;
  int64_t inputs = 1;
  int64_t channel_stride = 1;
  /// What lies between the last channel of a group and the first of the next, beyond the stride.
  int64_t group_gap = 0;
  int64_t tap_stride = 1;
  int64_t input_stride = 1;
};

}  // namespace onnxquant
