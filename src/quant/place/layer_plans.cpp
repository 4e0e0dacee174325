#include "layer_plans.h"

namespace onnxquant {
namespace {

constexpr int64_t kFewestStoredWeights = 4096;

/// The integer kernels take no row of scales for a stack of matrices or a grouped ConvTranspose.
bool allows_channel_scales(const Layer& layer) {
  if (layer.kind == Layer::Kind::kMatrix) return layer.weight->constant()->rank() == 2;
  return layer.kind != Layer::Kind::kConvTranspose || layer.groups == 1;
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

bool is_worth_storing(const Layer& layer, const QuantOptions& options) {
  return options.prefer == Preference::kSize ||
         layer.weight->constant()->size() >= kFewestStoredWeights;
}

}  // namespace onnxquant
