#include "layer_plans.h"
#include "onnxquant/ops/operator.h"
#include "onnxquant/pattern/queries.h"
#include "onnxquant/quant/place/placement.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

NodePlan plan_node(Node& node, const Target& target, const QuantOptions& options,
                   const NodeSettings& settings) {
  if (is_dequantized(node.input(1))) {
    return quantized_plan(node, {.mode = Mode::kGiven}, options, settings);
  }
  if (const auto reason = ruled_out(node, settings)) return float_plan(node, *reason);
  std::optional<Scheme> scheme = target.scheme_for(node, Mode::kDynamic, options);
  if (!scheme && (role_of(node) != Role::kRecurrent || is_worth_storing(node, options))) {
    scheme = target.scheme_for(node, Mode::kWeightsOnly, options);
  }
  return scheme ? quantized_plan(node, *scheme, options, settings) : float_plan(node, why::kSlower);
}

}  // namespace

Plan place_dynamic(const Model& model, const Target& target, const QuantOptions& options) {
  require<UsageError>(target.has_mode(Mode::kDynamic), target.name, " has no integer kernels for ",
                      "dynamic quantization; use onnxquant static with samples");
  const NodeSettings settings(model, options);
  Plan plan{.target = &target, .float_type = options.float_type};
  model.graph().for_each_node([&](Node& node) {
    const Role role = role_of(node);
    const bool multiplies = role == Role::kWeighted || role == Role::kRecurrent;
    if (computes_floats(node) && (multiplies || as_layer(node))) {
      plan.nodes.push_back(plan_node(node, target, options, settings));
    }
  });
  share_weights(model, plan);
  return plan;
}

}  // namespace onnxquant
