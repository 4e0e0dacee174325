#pragma once

#include "onnxquant/calib/statistics.h"
#include "onnxquant/quant/numbers/weights.h"
#include "onnxquant/samples/sample_source.h"

namespace onnxquant {

/// Runs the samples, measures the covariances within blocks of about `block_size` weights, and adds
/// each layer's blocks to the moments.
void prepare_gptq(const Model& model, const Statistics& statistics, const Plan& plan,
                  const SampleSource& samples, int64_t block_size, MomentsByLayer& moments);

}  // namespace onnxquant
