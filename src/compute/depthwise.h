#pragma once

#include "onnxquant/compute/convolution.h"

namespace onnxquant::compute {

/// Whether each channel has one 3x3 or 5x5 filter with a stride of 1 or 2, as in mobile networks.
bool is_square_depthwise(const Convolution& conv);
/// Reads the input in place, without a padded copy.
void convolve_square_depthwise(const Convolution& conv, const float* x, float* y);

}  // namespace onnxquant::compute
