#include "onnxquant/pattern/queries.h"

#include <algorithm>

#include "onnxquant/ops/operator.h"

namespace onnxquant {
namespace {

/// Leaves `number` alone if the input is omitted. False unless a float holds it exactly.
bool read_scalar(const Node& node, size_t input, float& number) {
  if (!node.input(input)) return true;
  const Tensor* tensor = node.constant_input(input);
  if (!tensor || tensor->size() != 1 || tensor->rank() > 1) return false;
  if (tensor->type() != DataType::kFloat && !is_half(tensor->type())) return false;
  number = static_cast<float>(tensor->to_double());
  return true;
}

}  // namespace

bool is_one_of(const Node& node, std::initializer_list<std::string_view> op_types) {
  return std::ranges::any_of(op_types, [&](std::string_view type) { return node.is(type); });
}

bool is_made_by(const Value* value, std::string_view op_type) {
  return value && value->producer() && value->producer()->is(op_type);
}

Node* only_local_user(const Value& value) {
  Node* user = value.only_user();
  return user && !user->is_sink() && &user->graph() == &value.graph() ? user : nullptr;
}

bool is_elementwise(const Node& node) {
  if (node.outputs().size() != 1 || !node.output() || !find_operator(node)) return false;
  return is_one_of(node, {"Add", "Cast", "Clip", "Div", "Elu", "Erf", "Gelu", "HardSigmoid",
                          "LeakyRelu", "Mul", "Pow", "Reciprocal", "Relu", "Sigmoid", "Softplus",
                          "Sqrt", "Sub", "Sum", "Tanh"}) ||
         (node.domain == "com.microsoft" && node.op_type.ends_with("Gelu"));
}

bool may_be_float(const Value* value) {
  return value && (is_floating(value->type.element) || value->type.element == DataType::kUndefined);
}

bool computes_floats(const Node& node) {
  return node.subgraphs().empty() && !is_one_of(node, {"QuantizeLinear", "DequantizeLinear"}) &&
         std::ranges::any_of(node.outputs(), may_be_float);
}

bool is_dequantized(const Value* value) {
  while (value && value->producer() && role_of(*value->producer()) == Role::kMovesValues) {
    value = value->producer()->input(0);
  }
  return value && value->producer() && value->producer()->op_type == "DequantizeLinear";
}

std::optional<float> given_scale(const Value& value) {
  if (!is_made_by(&value, "DequantizeLinear")) return {};
  const Node& node = *value.producer();
  float scale = 0;
  const bool reads_bytes = node.input(0) && bit_width(node.input(0)->type.element) == 8;
  if (!reads_bytes || !node.input(1) || !read_scalar(node, 1, scale)) return {};
  return scale;
}

Value* transposed_weights(const Value* value) {
  if (!is_made_by(value, "Transpose")) return nullptr;
  const Node& node = *value->producer();
  const Tensor* matrix = node.constant_input(0);
  if (!matrix || matrix->rank() != 2 || !is_floating(matrix->type())) return nullptr;
  const bool swaps =
      !node.attributes.has("perm") || node.attributes.get_ints("perm") == Shape{1, 0};
  return swaps ? node.input(0) : nullptr;
}

std::optional<compute::Clamp> clamp_bounds(const Node& node) {
  if (node.outputs().size() != 1 || !node.output() || !find_operator(node)) return {};
  if (node.is("Relu")) return compute::Clamp{.low = 0};
  compute::Clamp clamp;
  const bool is_known =
      node.is("Clip") && read_scalar(node, 1, clamp.low) && read_scalar(node, 2, clamp.high);
  return is_known && clamp.low <= clamp.high ? std::optional(clamp) : std::nullopt;
}

std::optional<HardSigmoid> as_hard_sigmoid(const Node& node) {
  if (!node.is("HardSigmoid") || !node.input(0) || !node.output()) return {};
  const HardSigmoid gate{node.attributes.get_float("alpha", 0.2F),
                         node.attributes.get_float("beta", 0.5F)};
  return gate.slope > 0 && gate.offset > 0 ? std::optional(gate) : std::nullopt;
}

}  // namespace onnxquant
