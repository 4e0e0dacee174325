#pragma once

#include "onnxquant/calib/statistics.h"
#include "onnxquant/quant/weights.h"
#include "onnxquant/samples/sample_source.h"

namespace onnxquant {

/// Error-compensating rounding, as in GPTQ. A layer's inputs are correlated, so the rounding error
/// of one weight can be cancelled by nudging others. This runs the samples, measures the
/// covariances within blocks of about `block_size` weights, and adds each layer's feedback to the
/// evidence.
void gather_feedback(const Model& model, const Statistics& statistics, const Plan& plan,
                     const SampleSource& samples, int64_t block_size, Evidence& evidence);

}  // namespace onnxquant
