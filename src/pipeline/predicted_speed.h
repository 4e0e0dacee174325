#pragma once

#include "onnxquant/quant/tune/tuning.h"
#include "onnxquant/report/report.h"

namespace onnxquant {

/// Adds the predicted speed-up over the float `model`, and the CPUs that it is for. Call it before
/// emit() changes the tuned one.
void predict_speed(Report& report, const Model& model, const Tuned& tuned,
                   const QuantOptions& options);

}  // namespace onnxquant
