#include "onnxquant/quant/dynamic.h"

#include <algorithm>

#include "onnxquant/pipeline/commands.h"
#include "onnxquant/quant/emit.h"
#include "onnxquant/support/text.h"
#include "outcome.h"
#include "prepared_model.h"

namespace onnxquant {

Report dynamic_command(const QuantizeRequest& request, Outputs& outputs) {
  const Target& target = target_for(request.quant);
  const std::unique_ptr<Model> model = load_prepared_model(request.input).model;
  outputs.claim_model(request.output, *model, request.save);
  Report report = start_report("dynamic", request, *model);
  const Plan plan = plan_dynamic(*model, target, request.quant);
  describe_plan(report, *model, plan);
  const auto stored =
      std::ranges::count(plan.layers, LayerMode::kWeightsOnly, &LayerPlan::mode) +
      std::ranges::count(plan.recurrent_layers, LayerMode::kWeightsOnly, &RecurrentPlan::mode);
  const std::string layers = counted(stored, "layer");
  if (stored > 0)
    report.techniques.push_back(cat("int8 weights with float arithmetic on ", layers));
  if (stored > 0 && plan.weight_type == DataType::kUint8) {
    report.warnings.push_back(
        cat("the weights of ", layers,
            " are int8, not uint8: their arithmetic is float, so the type changes nothing"));
  }
  const auto is_convolution = [&](const LayerPlan& layer) {
    return model->node(layer.node).is("Conv");
  };
  if (std::ranges::count_if(plan.layers, is_convolution) * 2 > std::ssize(plan.layers)) {
    report.warnings.emplace_back(
        "convolutions get smaller this way, but no faster; for speed, use onnxquant static with "
        "samples");
  }
  emit(*model, plan);
  report.output_bytes = outputs.write_model(*model, request.output, request.save);
  return report;
}

}  // namespace onnxquant
