#include "onnxquant/quant/dynamic.h"

#include <algorithm>

#include "graph_queries.h"
#include "onnxquant/quant/weights.h"
#include "onnxquant/support/error.h"
#include "place/layer_plans.h"
#include "place/units.h"

namespace onnxquant {
namespace {

/// The integer LSTM is slower than float at a hidden size of 32, and twice as fast at 128.
constexpr int64_t kFewestIntegerHiddenUnits = 96;

class DynamicPlanner {
 public:
  DynamicPlanner(const Model& model, const Target& target, const QuantOptions& options)
      : options_(options), settings_(model, options), plan_(empty_plan(target, options)) {}

  void add(Node& node) {
    const Role role = role_of(node);
    const std::optional<Layer> layer = as_layer(node);
    if (!computes_floats(node) || (!layer && role != Role::kWeighted && role != Role::kRecurrent))
      return;
    if (is_dequantized(node.input(1))) {
      plan_.integer_nodes.push_back(node.id());
    } else if (const auto reason = ruled_out(node, layer, settings_)) {
      plan_.float_nodes[node.id()] = *reason;
    } else if (layer) {
      add_layer(*layer);
    } else {
      add_recurrent(node);
    }
  }

  Plan finish() { return std::move(plan_); }

 private:
  void add_layer(const Layer& layer) {
    // ConvInteger fuses with nothing, and whole models run slower with it than in float.
    const LayerMode mode =
        layer.kind == Layer::Kind::kMatrix ? LayerMode::kDynamic : LayerMode::kWeightsOnly;
    plan_.layers.push_back(plan_layer(layer, mode, Rewrite::kNone, plan_, options_, settings_));
  }

  void add_recurrent(const Node& node) {
    if (!has_recurrent_weights(node)) {
      plan_.float_nodes[node.id()] = FloatReason::kOddWeights;
      return;
    }
    const bool gains = node.is("LSTM") && node.attributes.get_int("layout", 0) == 0 &&
                       node.constant_input(2)->dim(2) >= kFewestIntegerHiddenUnits;
    if (!gains && !is_worth_storing(*node.constant_input(2), options_)) {
      plan_.float_nodes[node.id()] = FloatReason::kSlower;
      return;
    }
    plan_.recurrent_layers.push_back(
        {.node = node.id(), .mode = gains ? LayerMode::kDynamic : LayerMode::kWeightsOnly});
  }

  const QuantOptions& options_;
  NodeSettings settings_;
  Plan plan_;
};

}  // namespace

Plan plan_dynamic(const Model& model, const Target& target, const QuantOptions& options) {
  require<UsageError>(target.runs_dynamic, target.name, " has no integer kernels for dynamic ",
                      "quantization; use onnxquant static with samples");
  DynamicPlanner planner(model, target, options);
  model.graph().for_each_node([&](Node& node) { planner.add(node); });
  Plan plan = planner.finish();
  share_weights(model, plan);
  quantize_weights(model, plan, options);
  return plan;
}

}  // namespace onnxquant
