#include "onnxquant/quant/dynamic.h"

#include <algorithm>

#include "onnxquant/pipeline/commands.h"
#include "onnxquant/quant/emit.h"
#include "onnxquant/support/text.h"
#include "outcome.h"
#include "prepared_model.h"

namespace onnxquant {

Report dynamic_command(const QuantizeRequest& request) {
  const Target& target = target_for(request.quant);
  const std::unique_ptr<Model> model = load_prepared_model(request.input).model;
  Report report = start_report("dynamic", request, *model);
  const Plan plan = plan_dynamic(*model, target, request.quant);
  describe_plan(report, *model, plan);
  const auto stored =
      std::ranges::count(plan.layers, LayerMode::kWeightsOnly, &LayerPlan::mode) +
      std::ranges::count(plan.recurrent_layers, LayerMode::kWeightsOnly, &RecurrentPlan::mode);
  if (stored > 0) {
    report.techniques.push_back(
        cat("int8 weights with float arithmetic on ", counted(stored, "layer")));
  }
  emit(*model, plan);
  report.output_bytes = save_model(*model, request.output, request.save);
  return report;
}

}  // namespace onnxquant
