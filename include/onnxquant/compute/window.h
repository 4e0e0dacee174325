// Internal header: not installed, and free to change.
#pragma once

#include <cstdint>
#include <vector>

#include "onnxquant/ir/tensor.h"

namespace onnxquant::compute {

/// A kernel that slides over the spatial axes, of which there is at least one. Along each, tap t
/// of output o reads the input at o * stride + t * dilation - pad_before.
struct Window {
  Shape input;
  Shape output;
  Shape kernel;
  Shape strides;
  Shape dilations;
  Shape pads_before;
  Shape pads_after;
};

/// `count` neighbouring outputs for which one tap lies inside the input: output + i reads
/// input + i * strides.back(). Taps, inputs and outputs are numbered in row-major order.
struct WindowRun {
  int64_t tap;
  int64_t output;
  int64_t input;
  int64_t count;
};

/// Every pair of a tap and an output that reads no padding, in the order of the taps.
std::vector<WindowRun> window_runs(const Window& window);

}  // namespace onnxquant::compute
