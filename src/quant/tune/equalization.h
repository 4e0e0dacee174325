#pragma once

#include "numbers/encodings.h"
#include "onnxquant/quant/plan/selection.h"

namespace onnxquant {

/// Multiplies channels by factors that the layers on either side absorb,
/// wherever the plan's encodings are expected to gain by it. Changed tensors get new names, and
/// their statistics follow. The model must be placed again afterwards.
FixedRanges equalize(Model& model, Statistics& statistics, const Plan& plan,
                     const NodeSettings& settings);

}  // namespace onnxquant
