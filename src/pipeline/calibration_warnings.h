#pragma once

#include <string>
#include <vector>

#include "onnxquant/calib/statistics.h"
#include "onnxquant/quant/plan/plan.h"

namespace onnxquant {

/// What the user should know of how calibration went: layers that it could not reach for want of an
/// operator, and values that were not finite.
std::vector<std::string> calibration_warnings(const Model& model, const Statistics& statistics,
                                              const Plan& plan);

}  // namespace onnxquant
