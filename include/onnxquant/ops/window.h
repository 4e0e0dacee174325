// Internal header: not installed, and free to change.
#pragma once

#include "onnxquant/compute/window.h"
#include "onnxquant/ir/attributes.h"
#include "onnxquant/ir/dim.h"

namespace onnxquant {

using compute::Window;
using compute::window_runs;
using compute::WindowRun;

/// The dims after the first two. Throws if there are none.
Shape spatial_dims(const Shape& shape);

enum class WindowUse { kConvolution, kPool };

/// Reads strides, dilations, pads, auto_pad and ceil_mode. `input` and `kernel` are spatial dims.
/// Throws if they make no sense.
Window sliding_window(const Attributes& attributes, const Shape& input, const Shape& kernel,
                      WindowUse use = WindowUse::kConvolution);

/// The same for a shape rule: [N, channels, output dims...] for an input [N, C, dims...].
Dims sliding_window_shape(const Attributes& attributes, const Dims& input, const Dim& channels,
                          const Shape& kernel, WindowUse use = WindowUse::kConvolution);

/// The window of the convolution that a ConvTranspose reverses, so its `output` is the given
/// `input`. Also reads output_padding and output_shape.
Window transposed_window(const Attributes& attributes, const Shape& input, const Shape& kernel);
Dims transposed_window_shape(const Attributes& attributes, const Dims& input, const Dim& channels,
                             const Shape& kernel);

/// [batch, channels, spatial...].
Shape image_shape(int64_t batch, int64_t channels, const Shape& spatial);

}  // namespace onnxquant
