#include "layer_plans.h"

#include <algorithm>
#include <set>

#include "onnxquant/ops/operator.h"

namespace onnxquant {
namespace {

constexpr int64_t kFewestStoredWeights = 4096;

/// The integer kernels take no row of scales for a stack of matrices.
bool allows_channel_scales(const Layer& layer) {
  return layer.kind != Layer::Kind::kMatrix || layer.weight->constant()->rank() == 2;
}

/// Whether a node that is not one of these reads the floats, or their transpose.
bool has_other_readers(const Value& weights, const std::set<NodeId>& readers) {
  return std::ranges::any_of(weights.uses(), [&](const Use& use) {
    if (use.node->is("Transpose")) return has_other_readers(*use.node->output(), readers);
    return !readers.contains(use.node->id());
  });
}

Pairing pairing_of(const Layer& layer, Rewrite rewrite, const Plan& plan) {
  // Kernels for two unsigned operands widen them first.
  if (plan.weight_type == DataType::kUint8 || plan.target->pairing == Pairing::kNone) {
    return Pairing::kNone;
  }
  if (layer.is_depthwise() || rewrite == Rewrite::kRepeatInputChannels) return Pairing::kNone;
  return rewrite == Rewrite::kPadInputChannels ? Pairing::kPerTap : plan.target->pairing;
}

}  // namespace

Plan empty_plan(const Target& target, const QuantOptions& options) {
  return {.target = &target,
          .weight_type = options.weights.value_or(target.weight_types[0]),
          .float_type = options.float_type};
}

LayerPlan plan_layer(const Layer& layer, LayerMode mode, Rewrite rewrite, const Plan& plan,
                     const QuantOptions& options, const NodeSettings& settings) {
  LayerPlan planned{.node = layer.node->id(), .mode = mode, .rewrite = rewrite};
  planned.per_channel = settings.of(*layer.node).per_channel.value_or(options.per_channel);
  if (mode == LayerMode::kWeightsOnly) return planned;
  planned.per_channel = planned.per_channel && allows_channel_scales(layer);
  planned.pairing = pairing_of(layer, rewrite, plan);
  planned.integer_bias = mode == LayerMode::kStatic && plan.target->bias_type == DataType::kInt32;
  return planned;
}

bool is_worth_storing(const Tensor& weights, const QuantOptions& options) {
  return options.prefer == Preference::kSize || weights.size() >= kFewestStoredWeights;
}

bool has_recurrent_weights(const Node& node) {
  return role_of(node) == Role::kRecurrent && std::ranges::all_of(std::array{1, 2}, [&](int index) {
           const Tensor* weights = node.constant_input(index);
           return weights && (weights->type() == DataType::kFloat || is_half(weights->type())) &&
                  weights->rank() == 3 && weights->size() > 0;
         });
}

void share_weights(const Model& model, Plan& plan) {
  std::map<ValueId, std::vector<LayerPlan*>> sharers;
  std::set<NodeId> planned;
  for (LayerPlan& layer : plan.layers) {
    sharers[as_layer(model.node(layer.node))->weight->id()].push_back(&layer);
    planned.insert(layer.node);
  }
  const auto is_table = [&](const LayerPlan* layer) {
    return model.node(layer->node).is("Gather");
  };
  for (const auto& [weights, layers] : sharers) {
    const bool stays = has_other_readers(model.value(weights), planned);
    const Pairing strictest = std::ranges::max(layers, {}, &LayerPlan::pairing)->pairing;
    const bool is_tied = !stays && std::ranges::any_of(layers, is_table);
    for (LayerPlan* layer : layers) {
      if (stays && is_table(layer)) plan.float_nodes[layer->node] = FloatReason::kSharedTable;
      if (layer->pairing == Pairing::kNone) layer->pairing = strictest;
      layer->is_tied = is_tied && layers.size() > 1;
    }
  }
  std::erase_if(plan.layers, [&](const LayerPlan& layer) {
    return is_table(&layer) && plan.float_nodes.contains(layer.node);
  });
}

}  // namespace onnxquant
