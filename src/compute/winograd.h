#pragma once

#include "onnxquant/compute/convolution.h"

namespace onnxquant::compute {

/// Whether Winograd's method applies and takes less time. Only the shapes decide.
bool suits_winograd(const Convolution& conv);
void convolve_by_winograd(const Convolution& conv, const float* x, float* y);

}  // namespace onnxquant::compute
