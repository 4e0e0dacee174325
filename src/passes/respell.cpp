// Patterns that have a plainer spelling.
#include <algorithm>
#include <cmath>

#include "rewrites.h"

namespace onnxquant {
namespace {

bool is_close(std::optional<double> number, double expected) {
  // Wide enough for a sixth in float16, and for nothing that was meant to be another number.
  return number && std::abs(*number - expected) <= 3e-4 * expected;
}

/// The other operand of an Add or Mul with this constant, or null.
Value* operand_beside(const Node& node, double number) {
  if (!has_form(node, 2)) return nullptr;
  for (const size_t i : {0, 1}) {
    if (is_close(scalar_operand(node.input(1 - i), *node.input(i)), number)) return node.input(i);
  }
  return nullptr;
}

/// The x of Clip(x + 3, 0, 6), or null.
Value* source_of_gate(const Value* gate) {
  const Node* clip = exclusive_producer(gate, "Clip");
  const Node* add = clip ? exclusive_producer(clip->input(0), "Add") : nullptr;
  const bool matches = add && scalar_operand(clip->input(1), *gate) == 0 &&
                       scalar_operand(clip->input(2), *gate) == 6;
  return matches ? operand_beside(*add, 3) : nullptr;
}

/// The x of x / 6, or null.
Value* source_of_sixth(const Node& node) {
  if (node.is("Mul")) return operand_beside(node, 1.0 / 6);
  const bool matches =
      node.is("Div") && has_form(node, 2) && scalar_operand(node.input(1), *node.input(0)) == 6;
  return matches ? node.input(0) : nullptr;
}

/// The x of x * Clip(x + 3, 0, 6), or null.
Value* source_of_gated(const Value* gated) {
  const Node* product = exclusive_producer(gated, "Mul");
  for (const size_t i : {0, 1}) {
    if (product && product->input(i) &&
        source_of_gate(product->input(1 - i)) == product->input(i)) {
      return product->input(i);
    }
  }
  return nullptr;
}

void respell_as_hard_sigmoid(Node& node, Value& x, bool is_swish) {
  Graph& graph = node.graph();
  Value* result = &graph.add_op("HardSigmoid", {&x}, node.output()->name() + "_gate", &node,
                                {{"alpha", 1.0F / 6}});
  result->type = x.type;
  result->producer()->metadata = node.metadata;
  if (is_swish) {
    if (!node.name.empty()) result->producer()->name = node.name + "_gate";
    result = &graph.add_op("Mul", {&x, result}, node.output()->name(), &node);
    result->producer()->metadata = node.metadata;
  }
  result->producer()->name = node.name;
  replace_node(node, *result);
}

}  // namespace

bool unflatten_softmax(Node& flatten) {
  if (!flatten.is("Flatten") || !has_form(flatten, 1)) return false;
  Value& x = *flatten.input(0);
  Node* softmax = flatten.output()->only_user();
  if (!x.type.shape || !softmax || !has_form(*softmax, 1) || softmax->attributes.has("axis") ||
      !(softmax->is("Softmax") || softmax->is("LogSoftmax") || softmax->is("Hardmax"))) {
    return false;
  }
  Node* reshape = softmax->output()->only_user();
  if (!reshape || !reshape->is("Reshape") || !has_form(*reshape, 2)) return false;
  const Node* shape = exclusive_producer(reshape->input(1), "Shape");
  if (!shape || shape->input(0) != &x || !shape->attributes.entries().empty()) return false;

  const Dims& dims = *x.type.shape;
  int axis = normalize_axis(flatten.attributes.get_int("axis", 1), std::ssize(dims));
  while (axis + 1 < std::ssize(dims) && dims[axis] == 1) ++axis;
  if (!std::all_of(dims.begin() + axis + 1, dims.end(), [](const Dim& dim) { return dim == 1; })) {
    return false;
  }
  if (axis + 1 < std::ssize(dims)) softmax->attributes.set("axis", int64_t{axis});
  replace_input(*softmax, 0, &x);
  replace_node(*reshape, *softmax->output());
  return true;
}

bool use_hard_sigmoid(Node& node) {
  if (!has_form(node, 1)) return false;
  const DataType type = node.output()->type.element;
  if (type != DataType::kFloat && type != DataType::kFloat16) return false;
  const Value* sixfold = source_of_sixth(node);
  if (Value* x = source_of_gate(sixfold)) {
    respell_as_hard_sigmoid(node, *x, false);
  } else if (Value* gated = node.is("HardSwish") ? node.input(0) : source_of_gated(sixfold)) {
    respell_as_hard_sigmoid(node, *gated, true);
  } else {
    return false;
  }
  return true;
}

}  // namespace onnxquant
