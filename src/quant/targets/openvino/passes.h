#pragma once

#include "onnxquant/quant/plan/plan.h"

namespace onnxquant {

/// Repeats the pair after a MaxPool before it, which changes no value. The layer before then writes
/// bytes, and the pool reads them.
void quantize_before_pools(Model& model, const Plan& plan);

/// OpenVINO runs HardSigmoid as a kernel of its own, but fuses the same in Add, Clip and Mul.
void spell_out_hard_sigmoids(Model& model, const Plan& plan);

/// Takes the bias out of each convolution whose sizes vary.
void add_biases_apart(Model& model, const Plan& plan);

}  // namespace onnxquant
