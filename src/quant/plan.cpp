#include "onnxquant/quant/plan.h"

#include <algorithm>
#include <stdexcept>

#include "graph_queries.h"
#include "onnxquant/ops/operator.h"

namespace onnxquant {
namespace {

struct ReasonWords {
  std::string_view code;
  std::string_view phrase;
};

ReasonWords words_for(FloatReason reason) {
  switch (reason) {
    using enum FloatReason;
    case kExcluded:
      return {"excluded", "excluded by an option"};
    case kNotIncluded:
      return {"not_included", "not selected by --include"};
    case kSensitive:
      return {"sensitive", "int8 would cost too much accuracy"};
    case kSlower:
      return {"slower", "faster in float"};
    case kWeightsOnly:
      return {"weights_only", "computes in float, from weights stored as int8"};
    case kAlwaysEmpty:
      return {"always_empty", "its tensors were empty in every sample"};
    case kAlwaysZero:
      return {"always_zero", "it reads an input that was zero in every sample"};
    case kNeverReached:
      return {"never_reached", "no sample reached it"};
    case kUnavailable:
      return {"unavailable", "it depends on an operator that cannot be run"};
    case kNotFinite:
      return {"not_finite", "its tensors held only NaN and infinity"};
    case kMixedRanges:
      return {"mixed_ranges", "no one scale fits its values"};
    case kCoordinates:
      return {"coordinates", "it computes coordinates or ranks candidates"};
    case kAfterLastLayer:
      return {"after_last_layer", "no layer with weights follows it"};
    case kNoIntegerForm:
      return {"no_integer_form", "the target has no integer form of it"};
    case kNoWeights:
      return {"no_weights", "it multiplies two activations, where int8 gains nothing"};
    case kOddWeights:
      return {"odd_weights", "its weights have a type or place that no kernel takes"};
    case kSmallTable:
      return {"small_table", "the table is too small to matter"};
    case kSharedTable:
      return {"shared_table", "another node needs the table as floats"};
    case kFloatNeighbours:
      return {"float_neighbours", "the nodes around it are float"};
  }
  throw std::logic_error("unknown reason");
}

bool has_weights(const Node& node, std::optional<FloatReason> reason) {
  const Role role = role_of(node);
  if (role == Role::kWeighted) return reason != FloatReason::kNoWeights;
  if (node.is("Gather")) return node.constant_input(0) && is_large_table(*node.constant_input(0));
  return role == Role::kRecurrent;
}

}  // namespace

std::string_view reason_code(FloatReason reason) { return words_for(reason).code; }

std::string_view reason_phrase(FloatReason reason) { return words_for(reason).phrase; }

float input_scale_of(const LayerPlan& layer, const Plan& plan) {
  return layer.input_pair < 0 ? layer.given_input_scale
                              : plan.grids[plan.pairs[layer.input_pair].grid].scale;
}

std::vector<PlannedNode> planned_nodes(const Model& model, const Plan& plan) {
  std::vector<bool> is_quantized(model.node_id_limit());
  for (const LayerPlan& layer : plan.layers) is_quantized[layer.node] = true;
  for (const RecurrentPlan& layer : plan.recurrent_layers) is_quantized[layer.node] = true;
  for (const NodeId node : plan.integer_nodes) is_quantized[node] = true;
  std::vector<PlannedNode> nodes;
  model.graph().for_each_node([&](const Node& node) {
    if (const auto found = plan.float_nodes.find(node.id()); found != plan.float_nodes.end()) {
      nodes.push_back({&node, has_weights(node, found->second), found->second});
    } else if (is_quantized[node.id()]) {
      nodes.push_back({&node, has_weights(node, {}), {}});
    }
  });
  return nodes;
}

}  // namespace onnxquant
