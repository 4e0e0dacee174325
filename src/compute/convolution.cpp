// Picks a method for each convolution by its shapes. The general one is implicit GEMM: the weights
// multiply the im2col matrix, whose patches are gathered only as the product needs them, because
// the whole matrix would be as many times larger than the input as the kernel has taps.
#include "onnxquant/compute/convolution.h"

#include <algorithm>

#include "depthwise.h"
#include "onnxquant/support/parallel.h"
#include "padded_plane.h"
#include "product.h"
#include "scratch.h"
#include "winograd.h"

namespace onnxquant::compute {
namespace {

/// Calls body(stencil, padded, index) with each plane of x, padded with `filler`.
void for_each_padded_plane(const Window& window, int64_t planes, const float* x, float filler,
                           FunctionRef<void(const Stencil&, const float*, int64_t)> body) {
  const PaddedPlane layout(window);
  std::vector<Piece> pieces;
  layout.add_pieces(0, element_count(window.output), pieces);
  pieces.resize(round_up(pieces.size(), kPiecesAtOnce));
  const int64_t inputs = element_count(window.input);
  const int64_t grain = std::max(kTaskFloats / inputs, divide_up(planes, available_threads()));
  parallel_for(planes, grain, [&](int64_t begin, int64_t end) {
    const Scratch padded(layout.size());
    std::fill_n(padded.data(), layout.size() + kMostLanes, filler);
    for (int64_t plane = begin; plane < end; ++plane) {
      layout.copy(x + plane * inputs, padded.data());
      body({pieces, layout.taps()}, padded.data(), plane);
    }
  });
}

void convolve_depthwise(const Convolution& conv, const float* x, float* y) {
  const Kernels& isa = kernels();
  const int64_t pixels = element_count(conv.window.output);
  const auto filter = [&](const Stencil& stencil, const float* padded, int64_t plane) {
    const FlushDenormals flush;
    for (int64_t output = 0; output < conv.outputs; ++output) {
      const int64_t channel = plane % conv.groups * conv.outputs + output;
      isa.filter(stencil, conv.weights + channel * stencil.taps.size(),
                 conv.bias ? conv.bias[channel] : 0, conv.clamp, padded,
                 y + (plane * conv.outputs + output) * pixels);
    }
  };
  for_each_padded_plane(conv.window, conv.batch * conv.groups, x, 0, filter);
}

/// The matrix with a row for each channel and tap and a column for each output. It is never built.
class WindowSource final : public PanelSource {
 public:
  WindowSource(const PaddedPlane& layout, int64_t channels, const float* x, int64_t plane_size)
      : layout_(layout), padded_(element_count(Shape{channels, layout.size()})) {
    parallel_for(channels, kTaskFloats / layout.size(), [&](int64_t begin, int64_t end) {
      for (int64_t channel = begin; channel < end; ++channel) {
        float* plane = padded_.data() + channel * layout.size();
        std::fill_n(plane, layout.size(), 0.0F);
        layout.copy(x + channel * plane_size, plane);
      }
    });
    row_offsets_.reserve(channels * layout.taps().size());
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (const int64_t tap : layout.taps()) row_offsets_.push_back(channel * layout.size() + tap);
    }
  }

  void pack(const Patch& patch, const Panels& panels) const override {
    const Kernels& isa = kernels();
    std::vector<Piece> pieces;
    for (int64_t column = 0; column < patch.columns; column += isa.panel_columns) {
      pieces.clear();
      layout_.add_pieces(patch.column + column,
                         std::min<int64_t>(isa.panel_columns, patch.columns - column), pieces);
      isa.gather(padded_.data(), std::span(row_offsets_).subspan(patch.row, patch.rows), pieces,
                 panels.data + column / isa.panel_columns * panels.panel_stride);
    }
  }

 private:
  const PaddedPlane& layout_;
  Scratch padded_;
  std::vector<int64_t> row_offsets_;
};

/// Calls body(product, x) for each group of each image.
void for_each_product(const Convolution& conv, const float* x, float* y,
                      FunctionRef<void(const Product&, const float*)> body) {
  const int64_t inputs = conv.inputs * element_count(conv.window.input);
  const int64_t pixels = element_count(conv.window.output);
  const int64_t depth = conv.inputs * element_count(conv.window.kernel);
  const int64_t count = conv.batch * conv.groups;
  // A few products each use all threads, and many are shared out.
  const int64_t grain = count < 2 * available_threads() ? count : 1;
  parallel_for(count, grain, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t channel = index % conv.groups * conv.outputs;
      body({.m = conv.outputs,
            .n = pixels,
            .k = depth,
            .a = {conv.weights + channel * depth, depth},
            .c = y + index * conv.outputs * pixels,
            .c_stride = pixels,
            .bias = conv.bias ? conv.bias + channel : nullptr,
            .clamp = conv.clamp},
           x + index * inputs);
    }
  });
}

bool is_pointwise(const Window& window) {
  const auto all_are = [](const Shape& values, int64_t expected) {
    return std::ranges::count(values, expected) == std::ssize(values);
  };
  return all_are(window.kernel, 1) && all_are(window.strides, 1) &&
         all_are(window.pads_before, 0) && window.input == window.output;
}

}  // namespace

void convolve(const Convolution& conv, const float* x, float* y) {
  if (is_square_depthwise(conv)) return convolve_square_depthwise(conv, x, y);
  if (conv.inputs == 1 && conv.outputs < 4) return convolve_depthwise(conv, x, y);
  if (suits_winograd(conv)) return convolve_by_winograd(conv, x, y);
  if (is_pointwise(conv.window)) {
    return for_each_product(conv, x, y, [](const Product& product, const float* image) {
      multiply(product, MatrixSource({image, product.n}));
    });
  }
  const PaddedPlane layout(conv.window);
  for_each_product(conv, x, y, [&](const Product& product, const float* image) {
    multiply(product, WindowSource(layout, conv.inputs, image, element_count(conv.window.input)));
  });
}

void pool(Pooling pooling, const Window& window, int64_t planes, const float* x, float* y) {
  const int64_t pixels = element_count(window.output);
  for_each_padded_plane(window, planes, x, pooling == Pooling::kMax ? -kInfinity : 0,
                        [&](const Stencil& stencil, const float* padded, int64_t plane) {
                          kernels().pool(stencil, pooling, padded, y + plane * pixels);
                        });
}

}  // namespace onnxquant::compute
