#include <algorithm>
#include <map>

#include "emit_stages.h"
#include "onnxquant/io/opsets.h"
#include "onnxquant/ops/operator.h"
#include "onnxquant/pattern/queries.h"
#include "onnxquant/support/text.h"
#include "writer.h"

namespace onnxquant {
namespace {

/// The first with float16 scales.
constexpr int kHalfScaleOpset = 19;
/// Larger half-precision constants stay as they are in the file, behind a Cast.
constexpr int64_t kMostWidenedElements = 16384;

/// Changes the type in which chosen nodes compute, with a Cast wherever they meet the others.
class Retyper {
 public:
  Retyper(Model& model, DataType from, DataType to)
      : model_(model), from_(from), to_(to), is_retyped_(model.value_id_limit()) {}

  bool is_retyped(const Value* value) const {
    return value && value->id() < std::ssize(is_retyped_) && is_retyped_[value->id()];
  }

  /// Asks about each node after those that it depends on. Returns whether anything changed.
  bool run(FunctionRef<bool(const Node&)> is_chosen) {
    std::vector<Node*> nodes;
    model_.graph().for_each_node([&](Node& node) { nodes.push_back(&node); });
    model_.graph().for_each_graph([&](Graph& graph) { nodes.push_back(&graph.sink()); });
    for (Node* node : nodes) {
      const bool converts = !node->is_sink() && is_chosen(*node);
      for (size_t i = 0; i < node->inputs().size(); ++i) {
        Value* input = node->input(i);
        // A Resize's scales are float32 whatever its data is.
        if (converts && (i == 0 || !node->is("Resize"))) {
          if (input && input->type.element == from_) node->set_input(i, &twin(*input, to_));
        } else if (is_retyped(input)) {
          node->set_input(i, &twin(*input, from_));
        }
      }
      if (converts) retype_outputs(*node);
    }
    return std::ranges::count(is_retyped_, true) > 0;
  }

 private:
  void retype_outputs(Node& node) {
    for (Value* output : node.outputs()) {
      if (!output || output->type.element != from_) continue;
      output->type.element = to_;
      output->declared = {};
      is_retyped_[output->id()] = true;
      if (node.is("Cast")) node.attributes.set("to", static_cast<int64_t>(to_));
    }
  }

  Tensor converted(const Tensor& constant) const {
    if (to_ == DataType::kFloat) return constant.cast(to_);
    std::vector<float> values = constant.to_floats();
    for (float& value : values) value = std::clamp(value, -Float16::kGreatest, Float16::kGreatest);
    return Tensor::of(constant.shape(), values).cast(to_);
  }

  Value& twin(Value& value, DataType type) {
    Value*& made = twins_[value.id()];
    if (made) return *made;
    const Tensor* constant = value.constant();
    Node* producer = value.producer();
    if (constant && (is_half(type) || constant->size() <= kMostWidenedElements)) {
      made = &value.graph().add_constant(cat(value.name(), '_', type), converted(*constant));
    } else if (producer && producer->is("Cast") && producer->input(0) &&
               producer->input(0)->type.element == type && is_half(type)) {
      made = producer->input(0);
    } else {
      made = &Writer::after(value).cast(value, type);
    }
    return *made;
  }

  Model& model_;
  DataType from_;
  DataType to_;
  std::vector<bool> is_retyped_;
  std::map<ValueId, Value*> twins_;
};

/// Whether its float type follows from its inputs' alone.
bool can_widen(const Node& node) {
  const auto is_tensor = [](const Value* value) {
    return !value || (value->type.element != DataType::kUndefined && !value->type.is_sequence &&
                      !value->type.is_optional);
  };
  const bool states_type = node.attributes.has("dtype") || node.attributes.has("value") ||
                           node.attributes.has("output_dtype") || node.is("BitCast");
  return node.domain.empty() && find_operator(node) && node.subgraphs().empty() && !states_type &&
         std::ranges::all_of(node.inputs(), is_tensor) &&
         std::ranges::all_of(node.outputs(), is_tensor);
}

/// Whether it neither overflows nor loses much in float16.
bool is_safe_in_half(const Node& node) {
  const Role role = role_of(node);
  return (role != Role::kFloatOnly && role != Role::kSelects && role != Role::kRecurrent) ||
         is_one_of(node,
                   {"BatchNormalization", "Div", "Erf", "Gelu", "HardSwish", "LayerNormalization",
                    "Max", "Min", "Pad", "PRelu", "Resize", "Softmax", "Sub", "Tanh", "Where"});
}

}  // namespace

bool widen_floats(Model& model) {
  const auto is_chosen = [](const Node& node) { return can_widen(node); };
  Retyper(model, DataType::kBfloat16, DataType::kFloat).run(is_chosen);
  return Retyper(model, DataType::kFloat16, DataType::kFloat).run(is_chosen);
}

void narrow_floats(Model& model, const Plan& plan) {
  std::vector<bool> stays_wide(model.node_id_limit());
  for (const NodePlan& planned : plan.nodes) stays_wide[planned.node] = planned.needs_float32;
  Retyper retyper(model, DataType::kFloat, DataType::kFloat16);
  bool has_half_scales = false;
  retyper.run([&](const Node& node) {
    if (!can_widen(node) || stays_wide[node.id()]) return false;
    if (node.is("QuantizeLinear") || node.is("DequantizeLinear")) return has_half_scales = true;
    const bool follows = std::ranges::any_of(
        node.inputs(), [&](const Value* input) { return retyper.is_retyped(input); });
    return is_safe_in_half(node) && (follows || role_of(node) == Role::kWeighted);
  });
  if (has_half_scales) raise_opset(model, kHalfScaleOpset);
}

}  // namespace onnxquant
