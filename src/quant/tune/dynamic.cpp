#include "onnxquant/quant/dynamic.h"

#include <algorithm>

#include "graph_queries.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/quant/weights.h"
#include "onnxquant/support/error.h"
#include "place/layer_plans.h"
#include "place/units.h"

namespace onnxquant {
namespace {

/// The integer LSTM is slower than float at a hidden size of 32, and twice as fast at 128.
constexpr int64_t kFewestIntegerHiddenUnits = 96;
constexpr int64_t kFewestStoredRecurrentWeights = 4096;

bool has_recurrent_weights(const Node& node) {
  return std::ranges::all_of(std::array{1, 2}, [&](int index) {
    const Tensor* weights = node.constant_input(index);
    return weights && weights->type() == DataType::kFloat && weights->rank() == 3 &&
           weights->size() > 0;
  });
}

/// Each direction of a recurrent weight is quantized as the Gemm that it is.
void quantize_recurrent(const Node& node, RecurrentPlan& planned, const Plan& plan,
                        const QuantOptions& options) {
  for (const size_t i : {0, 1}) {
    const Tensor& weights = *node.constant_input(1 + i);
    const int64_t directions = weights.dim(0);
    const int64_t rows = weights.dim(1);
    const Model scratch;
    Graph& graph = scratch.graph();
    Value& stacked = graph.add_constant("w", weights.reshaped({directions * rows, weights.dim(2)}));
    const Value& product = graph.add_op("Gemm", {&graph.add_input("x"), &stacked}, "y", nullptr,
                                        {{"transB", int64_t{1}}});
    const bool can_saturate =
        planned.mode == LayerMode::kDynamic && plan.weight_type == DataType::kInt8;
    Plan one{.target = plan.target};
    one.layers.push_back({.node = product.producer()->id(),
                          .mode = planned.mode,
                          .pairing = can_saturate ? plan.target->pairing : Pairing::kNone});
    quantize_weights(scratch, one, options);
    planned.weights[i] = transpose(one.layers[0].weights.reshaped(weights.shape()), {0, 2, 1});
    planned.scales[i] = Tensor::of({directions, rows}, one.layers[0].scales);
  }
}

class DynamicPlanner {
 public:
  DynamicPlanner(const Model& model, const Target& target, const QuantOptions& options)
      : options_(options), settings_(model, options), plan_(empty_plan(target, options)) {}

  void add(Node& node) {
    const Role role = role_of(node);
    const std::optional<Layer> layer = as_layer(node);
    if (!computes_floats(node) || (!layer && role != Role::kWeighted && role != Role::kRecurrent))
      return;
    if (is_made_by(node.input(1), "DequantizeLinear")) {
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
    const Tensor& recurrence = *node.constant_input(2);
    const bool gains = node.is("LSTM") && node.attributes.get_int("layout", 0) == 0 &&
                       recurrence.dim(2) >= kFewestIntegerHiddenUnits;
    if (!gains && recurrence.size() < kFewestStoredRecurrentWeights &&
        options_.prefer != Preference::kSize) {
      plan_.float_nodes[node.id()] = FloatReason::kSlower;
      return;
    }
    RecurrentPlan planned{.node = node.id(),
                          .mode = gains ? LayerMode::kDynamic : LayerMode::kWeightsOnly};
    quantize_recurrent(node, planned, plan_, options_);
    plan_.recurrent_layers.push_back(std::move(planned));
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
  quantize_weights(model, plan, options);
  return plan;
}

}  // namespace onnxquant
