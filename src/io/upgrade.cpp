#include "upgrade.h"

#include <algorithm>

#include "onnxquant/io/opsets.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

/// Which float type each value has, if it is a float. Old operators had float attributes where
/// new ones have inputs, and those must match the data. Shape inference needs the new forms, so
/// it cannot say.
class FloatTypes {
 public:
  explicit FloatTypes(const Model& model) : types_(model.value_id_limit(), DataType::kUndefined) {
    follow(model.graph());
  }

  DataType of(const Value* value) const {
    if (!value) return DataType::kUndefined;
    if (value->constant()) return value->constant()->type();
    const bool is_known = value->id() < std::ssize(types_) && is_floating(types_[value->id()]);
    return is_known ? types_[value->id()] : value->declared.element;
  }

 private:
  void follow(const Graph& graph) {
    for (const Node* node : graph.nodes()) {
      for (const Node::Subgraph& subgraph : node->subgraphs()) follow(*subgraph.graph);
      for (size_t i = 0; i < node->outputs().size(); ++i) {
        if (!node->output(i)) continue;
        types_[node->output(i)->id()] =
            node->subgraphs().empty() ? made_by(*node) : returned_by(*node, i);
      }
    }
  }

  /// A body's outputs line up with the node's at their end, after Loop's condition.
  DataType returned_by(const Node& node, size_t output) const {
    const std::vector<Value*>& results = node.subgraphs()[0].graph->outputs();
    const size_t from_end = node.outputs().size() - output;
    return from_end <= results.size() ? of(results[results.size() - from_end])
                                      : DataType::kUndefined;
  }

  DataType made_by(const Node& node) const {
    for (const char* name : {"to", "dtype", "value"}) {
      const Attribute* attribute = node.attributes.find(name);
      if (const auto* number = std::get_if<int64_t>(attribute))
        return static_cast<DataType>(*number);
      if (const auto* tensor = std::get_if<Tensor>(attribute)) return tensor->type();
    }
    if (node.is("ConstantOfShape") || node.is("ConstantFill")) return DataType::kFloat;
    if (node.is("Where")) return of(node.input(1));
    if (node.is("OneHot")) return of(node.input(2));
    for (const Value* input : node.inputs()) {
      if (is_floating(of(input))) return of(input);
    }
    return DataType::kUndefined;
  }

  std::vector<DataType> types_;
};

void upgrade_node(Node& node, int from, int to, DataType input_type) {
  const Upgrade upgrade(node, is_floating(input_type) ? input_type : DataType::kFloat);
  const std::string description = node.describe();
  try {
    for (const auto rules :
         {rules_for_old_opsets(), rules_for_experimental_operators(), rules_for_new_opsets()}) {
      for (const UpgradeRule& rule : rules) {
        if (rule.opset <= from || rule.opset > to) continue;
        if (rule.op_types.empty() || std::ranges::count(rule.op_types, node.op_type)) {
          rule.apply(upgrade);
        }
      }
    }
  } catch (const Error& error) {
    fail("cannot bring ", description, " from opset ", from, " to ", to, ": ", error.what());
  }
}

void raise_to(Model& model, int opset) {
  const int from = model.opset();
  if (from >= opset) return;
  const FloatTypes types(model);
  std::vector<std::pair<Node*, DataType>> nodes;
  model.graph().for_each_node([&](Node& node) {
    if (node.domain.empty()) nodes.emplace_back(&node, types.of(node.input(0)));
  });
  for (const auto& [node, input_type] : nodes) upgrade_node(*node, from, opset, input_type);
  model.opsets[""] = opset;
}

}  // namespace

void raise_opset(Model& model, int opset) {
  // The nodes that the old rules add are written for kOldestOpset.
  raise_to(model, std::min(opset, kOldestOpset));
  raise_to(model, opset);
}

std::string Upgrade::name_for(std::string_view role) const {
  return cat(node.output() ? node.output()->name() : node.op_type, '_', role);
}

Value* Upgrade::constant(std::string_view role, Tensor tensor) const {
  return &node.graph().add_constant(name_for(role), std::move(tensor));
}

Value* Upgrade::ints(std::string_view role, const std::vector<int64_t>& values) const {
  return constant(role, Tensor::vector(values));
}

Value* Upgrade::floats(std::string_view role, const std::vector<float>& values, Shape shape) const {
  return constant(role, Tensor::of(std::move(shape), values).cast(float_type));
}

Value* Upgrade::op(std::string_view op_type, const std::vector<Value*>& inputs,
                   Attributes new_attributes) const {
  return &node.graph().add_op(op_type, inputs, name_for(op_type), &node, std::move(new_attributes));
}

void Upgrade::ints_to_input(std::string_view attribute, size_t index) const {
  if (attributes.has(attribute))
    node.set_input(index, ints(attribute, attributes.get_ints(attribute)));
  attributes.erase(attribute);
}

void Upgrade::optional_ints_to_input(std::string_view attribute, size_t index) const {
  if (attributes.get_ints(attribute).empty()) attributes.erase(attribute);
  ints_to_input(attribute, index);
}

void Upgrade::float_to_input(std::string_view attribute, size_t index) const {
  if (!attributes.has(attribute)) return;
  node.set_input(index, floats(attribute, {attributes.get_float(attribute, 0)}));
  attributes.erase(attribute);
}

void Upgrade::become(std::string_view op_type, const std::vector<Value*>& inputs) const {
  node.op_type = op_type;
  node.set_inputs(inputs);
  attributes = {};
}

Node& Upgrade::supersede_output(size_t index, std::string_view role, std::string_view op_type,
                                Attributes new_attributes) const {
  Value& old = *node.output(index);
  Value& result = node.graph().add_op(op_type, {}, cat(old.name(), '_', role),
                                      node.graph().after(node), std::move(new_attributes));
  old.hand_over_to(result);
  old.declared = {};
  return *result.producer();
}

Value* Upgrade::input(size_t index) const {
  require(node.input(index), "its input ", index, " is missing");
  return node.input(index);
}

}  // namespace onnxquant
