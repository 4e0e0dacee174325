// Direct depthwise convolution for 3x3 and 5x5 filters. It reads the input in place and masks the
// lanes that fall on padding. These layers do so little arithmetic for each float that a padded
// copy would be much of their time.
#include "depthwise.h"

#include <algorithm>
#include <vector>

#include "onnxquant/support/parallel.h"
#include "scratch.h"

namespace onnxquant::compute {
namespace {

std::vector<int32_t> column_masks(const Window& window) {
  const int64_t lanes = kernels().lanes;
  std::vector<int32_t> masks;
  for (int64_t first = 0; first < window.output[1]; first += lanes) {
    for (int64_t tap = 0; tap < window.kernel[1]; ++tap) {
      for (int64_t output = first; output < first + lanes; ++output) {
        const int64_t column = output * window.strides[1] + tap - window.pads_before[1];
        masks.push_back(column >= 0 && column < window.input[1] ? -1 : 0);
      }
    }
  }
  return masks;
}

}  // namespace

bool is_square_depthwise(const Convolution& conv) {
  const Window& window = conv.window;
  return conv.inputs == 1 && conv.outputs == 1 && window.dilations == Shape{1, 1} &&
         (window.kernel == Shape{3, 3} || window.kernel == Shape{5, 5}) &&
         (window.strides == Shape{1, 1} || window.strides == Shape{2, 2}) &&
         std::max(window.pads_before[1], window.pads_after[1]) < window.kernel[1];
}

void convolve_square_depthwise(const Convolution& conv, const float* x, float* y) {
  constexpr int64_t kMargin = SquareFilter::kMargin;
  const Window& window = conv.window;
  const std::vector<int32_t> masks = column_masks(window);
  const std::vector<float> zeros(window.input[1] + 2 * kMargin);
  const SquareFilter filter{.size = window.kernel[0],
                            .stride = window.strides[0],
                            .height = window.input[0],
                            .width = window.input[1],
                            .output_height = window.output[0],
                            .output_width = window.output[1],
                            .top = window.pads_before[0],
                            .left = window.pads_before[1],
                            .column_masks = masks.data(),
                            .zeros = zeros.data() + kMargin,
                            .clamp = conv.clamp};
  const int64_t inputs = filter.height * filter.width;
  const int64_t planes = conv.batch * conv.groups;
  parallel_for(planes, kTaskFloats / inputs, [&](int64_t begin, int64_t end) {
    const FlushDenormals flush;
    std::vector<float> copy;
    for (int64_t plane = begin; plane < end; ++plane) {
      const float* source = x + plane * inputs;
      if (std::min(plane, planes - 1 - plane) * inputs < kMargin) {
        // Elsewhere the neighbouring planes serve as margins.
        copy.resize(inputs + 2 * kMargin);
        std::copy_n(source, inputs, copy.data() + kMargin);
        source = copy.data() + kMargin;
      }
      const int64_t channel = plane % conv.groups;
      kernels().filter_square(filter, conv.weights + channel * filter.size * filter.size,
                              conv.bias ? conv.bias[channel] : 0, source,
                              y + plane * filter.output_height * filter.output_width);
    }
  });
}

}  // namespace onnxquant::compute
