// The index form of im2col: which outputs each tap serves, as runs. It lets the types and operators
// that have no vector kernel slide a window with plain loops and no tests for edges.
#include "onnxquant/compute/window.h"

#include <algorithm>

#include "kernels.h"

namespace onnxquant::compute {
namespace {

/// The runs of one axis alone.
std::vector<WindowRun> runs_along(const Window& window, size_t axis) {
  const int64_t stride = window.strides[axis];
  const int64_t dilation = window.dilations[axis];
  const int64_t pad = window.pads_before[axis];
  const int64_t length = window.input[axis];
  const int64_t outputs = window.output[axis];
  std::vector<WindowRun> runs;
  const int64_t first_tap = std::max<int64_t>(0, (pad - (outputs - 1) * stride) / dilation);
  for (int64_t tap = first_tap; tap < window.kernel[axis] && tap * dilation - pad < length; ++tap) {
    const int64_t shift = tap * dilation - pad;
    const int64_t begin = shift >= 0 ? 0 : divide_up(-shift, stride);
    const int64_t end = std::min(outputs, divide_up(length - shift, stride));
    if (begin < end) runs.push_back({tap, begin, begin * stride + shift, end - begin});
  }
  return runs;
}

}  // namespace

std::vector<WindowRun> window_runs(const Window& window) {
  if (element_count(window.input) == 0 || element_count(window.output) == 0) return {};
  std::vector<WindowRun> runs = {{0, 0, 0, 1}};
  for (size_t axis = 0; axis < window.input.size(); ++axis) {
    const std::vector<WindowRun> inner_runs = runs_along(window, axis);
    const int64_t outer_stride = axis > 0 ? window.strides[axis - 1] : 0;
    std::vector<WindowRun> longer;
    for (const WindowRun& outer : runs) {
      for (int64_t i = 0; i < outer.count; ++i) {
        for (const WindowRun& inner : inner_runs) {
          longer.push_back({outer.tap * window.kernel[axis] + inner.tap,
                            (outer.output + i) * window.output[axis] + inner.output,
                            (outer.input + i * outer_stride) * window.input[axis] + inner.input,
                            inner.count});
        }
      }
    }
    runs = std::move(longer);
  }
  std::ranges::stable_sort(runs, {}, &WindowRun::tap);
  return runs;
}

}  // namespace onnxquant::compute
