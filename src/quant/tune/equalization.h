#pragma once

#include "numbers/grids.h"
#include "onnxquant/quant/selection.h"

namespace onnxquant {

/// Cross-layer equalization: multiplies channels by factors that the layers on either side absorb,
/// wherever the plan's grids are expected to gain by it. Changed tensors get new names, and their
/// statistics follow. The model must be placed again afterwards.
RescaledRanges equalize(Model& model, Statistics& statistics, const Plan& plan,
                        const NodeSettings& settings);

}  // namespace onnxquant
