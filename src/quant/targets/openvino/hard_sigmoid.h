#pragma once

#include "onnxquant/quant/plan/plan.h"

namespace onnxquant {

/// OpenVINO runs HardSigmoid as a kernel of its own, but fuses the same in Add, Clip and Mul.
void spell_out_hard_sigmoids(Model& model, const Plan& plan);

}  // namespace onnxquant
