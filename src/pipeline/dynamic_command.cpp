#include "onnxquant/quant/place/placement.h"

#include <algorithm>

#include "onnxquant/pipeline/commands.h"
#include "onnxquant/quant/emit/emit.h"
#include "onnxquant/quant/numbers/weights.h"
#include "onnxquant/quant/targets/targets.h"
#include "onnxquant/support/text.h"
#include "outcome.h"
#include "prepared_model.h"

namespace onnxquant {

Report dynamic_command(const QuantizeRequest& request, Outputs& outputs) {
  const Target& target = target_for(request.quant);
  const std::unique_ptr<Model> model = load_prepared_model(request.input).model;
  outputs.claim_model(request.output, *model, request.save);
  Report report = start_report("dynamic", request, *model);
  Plan plan = place_dynamic(*model, target, request.quant);
  quantize_weights(*model, plan);
  describe_plan(report, *model, plan);
  const auto stored = std::ranges::count_if(
      plan.nodes, [](const NodePlan& each) { return each.has(Mode::kWeightsOnly); });
  const std::string layers = counted(stored, "layer");
  if (stored > 0)
    report.techniques.push_back(cat("int8 weights with float arithmetic on ", layers));
  if (stored > 0 && request.quant.weights == DataType::kUint8) {
    report.warnings.push_back(
        cat("the weights of ", layers,
            " are int8, not uint8: their arithmetic is float, so the type changes nothing"));
  }
  const auto is_convolution = [&](const NodePlan& layer) {
    return model->node(layer.node).is("Conv");
  };
  if (std::ranges::count_if(plan.layers(), is_convolution) * 2 >
      std::ranges::distance(plan.layers())) {
    report.warnings.emplace_back(
        "convolutions get smaller this way, but no faster; for speed, use onnxquant static with "
        "samples");
  }
  emit(*model, plan);
  report.output_bytes = outputs.write_model(*model, request.output, request.save);
  return report;
}

}  // namespace onnxquant
