#pragma once

#include "onnxquant/calib/range_methods.h"

namespace onnxquant {

/// The part of `whole` for which the quantized values' distribution is closest to the original's,
/// by Kullback-Leibler divergence.
Range entropy_range(std::span<const Bin> bins, Range whole, const Levels& levels);

}  // namespace onnxquant
