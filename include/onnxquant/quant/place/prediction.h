// Internal header: not installed, and free to change.
#pragma once

#include <optional>
#include <vector>

#include "onnxquant/quant/place/workload.h"
#include "onnxquant/quant/plan/plan.h"

namespace onnxquant {

struct Charge;

/// The kernels that one run of a plan's model takes. A plan without nodes is the float model's.
std::vector<Charge> bill_of(const Model& model, const Plan& plan, const QuantOptions& options,
                            const Workload& workload);

/// Of a plan and its model over the float `model`: the least on the CPUs that the options stand
/// for. Empty without costs, or if the size of a layer's input is unknown. With
/// `had_loose_weights`, the float model's runtime may not take its weights for constants.
std::optional<double> predict_speedup(const Model& model, const Model& planned, const Plan& plan,
                                      const QuantOptions& options, const Workload& workload,
                                      bool had_loose_weights = false);

}  // namespace onnxquant
