#include "onnxquant/quant/place/prediction.h"

#include <algorithm>
#include <cmath>

#include "pricing.h"

namespace onnxquant {

Bill bill_of(const Model& model, const Plan& plan, const QuantOptions& options,
             const Workload& workload) {
  return Pricing(model, *plan.target, options, workload).bill(plan);
}

std::optional<double> predict_speedup(const Model& model, const Model& planned, const Plan& plan,
                                      const QuantOptions& options, const Workload& workload,
                                      bool had_loose_weights) {
  const Pricing pricing(model, *plan.target, options, workload);
  if (!pricing.can_predict()) return std::nullopt;
  const Bill before = had_loose_weights ? pricing.bill_with_loose_weights() : pricing.bill({});
  const Bill after = bill_of(planned, plan, options, workload);
  double least = HUGE_VAL;
  for (const Costs& cpu : plan.target->costs_for(options)) {
    least = std::min(least, cpu->time(before) / std::max(cpu->time(after), 1.0));
  }
  return least;
}

}  // namespace onnxquant
