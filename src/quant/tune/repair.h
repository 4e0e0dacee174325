#pragma once

#include <utility>

#include "onnxquant/quant/tune/tuning.h"
#include "planner.h"

namespace onnxquant {

/// The plan that gives up the least speed and size for which the judge's goals and --keep-sqnr
/// hold. If none does, the best one. The cost is empty if the first plan needed no repair.
std::pair<Plan, std::optional<RepairCost>> repaired_plan(Planner& planner, const TuningData& data,
                                                         const QuantOptions& options);

}  // namespace onnxquant
