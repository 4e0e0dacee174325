#include "outcome.h"

#include <algorithm>

#include "onnxquant/quant/plan/selection.h"
#include "onnxquant/support/text.h"

namespace onnxquant {
namespace {

NodeOutcome outcome_of(const Node& node, const NodePlan& planned) {
  NodeOutcome outcome{.node = node.label(),
                      .op_type = node.op_type,
                      .has_weights = planned.is_layer,
                      .quantized = !planned.reason};
  if (planned.scheme) outcome.scheme = planned.scheme->name();
  if (planned.reason) {
    outcome.reason_code = planned.reason->code;
    outcome.reason = planned.reason->phrase;
  }
  return outcome;
}

}  // namespace

Report start_report(std::string_view command, const QuantizeRequest& request, const Model& model) {
  Report report;
  report.command = command;
  report.input_path = request.input;
  report.output_path = request.output;
  report.target = request.quant.target;
  report.input_bytes = source_bytes(model);
  report.min_sqnr_db = request.min_sqnr_db;
  report.min_agreement = request.min_agreement;
  report.min_speedup = request.measure.min_speedup;
  report.max_kl = request.max_kl;
  report.keep_sqnr_db = request.quant.keep_sqnr_db;
  report.is_unrepaired =
      request.quant.effort == Effort::kFast || request.quant.ranges.method != Method::kAuto;
  if (request.quant.allow_unmatched) {
    for (const std::string& pattern : unmatched_patterns(model, request.quant)) {
      report.warnings.push_back(quote(pattern) + " selects no node, and is ignored");
    }
  }
  return report;
}

void describe_plan(Report& report, const Model& model, const Plan& plan) {
  const std::vector<const NodePlan*> plans = plan.index(model);
  model.graph().for_each_node([&](const Node& node) {
    if (plans[node.id()]) report.nodes.push_back(outcome_of(node, *plans[node.id()]));
  });
  report.is_whole_graph = plan.target->takes_whole_graphs;
  if (plan.target->requirement) report.requirement = plan.target->requirement(plan);
  if (std::ranges::any_of(plan.nodes, [](const NodePlan& node) {
        return node.scheme && node.scheme->saturation == Saturation::kIgnored;
      })) {
    report.requirement += cat(report.requirement.empty() ? "" : "; ",
                              "an Arm CPU, as its sums can saturate on x86 without VNNI");
  }

  if (std::ranges::all_of(report.nodes,
                          [](const NodeOutcome& node) { return node.scheme.empty(); })) {
    const bool has_layers = std::ranges::any_of(report.nodes, &NodeOutcome::has_weights);
    report.warnings.emplace_back(
        has_layers ? "nothing was quantized: every layer has a reason to stay float"
                   : "nothing was quantized: the model has no layer with weights");
  }
}

}  // namespace onnxquant
