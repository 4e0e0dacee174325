#include "graph_queries.h"

#include <algorithm>
#include <limits>

#include "onnxquant/ops/operator.h"

namespace onnxquant {

bool may_be_float(const Value* value) {
  return value && (is_floating(value->type.element) || value->type.element == DataType::kUndefined);
}

bool computes_floats(const Node& node) {
  return node.subgraphs().empty() && !node.is("QuantizeLinear") && !node.is("DequantizeLinear") &&
         std::ranges::any_of(node.outputs(), may_be_float);
}

bool is_made_by(const Value* value, std::string_view op_type) {
  return value && value->producer() && value->producer()->is(op_type);
}

bool is_dequantized(const Value* value) {
  while (value && value->producer() && role_of(*value->producer()) == Role::kMovesValues) {
    value = value->producer()->input(0);
  }
  return is_made_by(value, "DequantizeLinear");
}

Node* only_local_user(const Value& value) {
  Node* user = value.only_user();
  return user && !user->is_sink() && &user->graph() == &value.graph() ? user : nullptr;
}

std::optional<float> scalar_input(const Node& node, size_t index) {
  const Tensor* tensor = node.constant_input(index);
  if (!tensor || tensor->size() != 1 || !is_floating(tensor->type())) return {};
  return static_cast<float>(tensor->to_double());
}

std::optional<Range> clamp_bounds(const Node& node) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (!node.output()) return {};
  if (node.is("Relu")) return Range{0, kInfinity};
  if (!node.is("Clip")) return {};
  const std::optional<float> min = node.input(1) ? scalar_input(node, 1) : -kInfinity;
  const std::optional<float> max = node.input(2) ? scalar_input(node, 2) : kInfinity;
  if (!min || !max) return {};
  return Range{*min, *max};
}

bool is_large_table(const Tensor& table) {
  return table.rank() == 2 && table.dim(1) >= 16 && table.size() >= 65536;
}

}  // namespace onnxquant
