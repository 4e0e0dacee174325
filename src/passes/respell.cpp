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

/// Without allowzero, a 0 in the target copies a size of the flattened tensor. That is right for
/// the first axis, and a -1 can stand for any one other.
bool drop_allowzero(Node& reshape, const Dims& dims, int64_t flatten_axis) {
  const auto may_be_zero = [](const Dim& dim) { return dim.lower_bound() <= 0; };
  if (!reshape.attributes.get_int("allowzero", 0)) return false;
  if (std::any_of(dims.begin() + (flatten_axis > 0), dims.end(), may_be_zero)) {
    Shape target;
    for (const Dim& dim : dims)
      target.push_back(may_be_zero(dim) ? -1 : dim.constant().value_or(-1));
    if (std::ranges::count(target, -1) > 1) return false;
    replace_constant_input(reshape, 1, Tensor::vector(target), reshape.output()->name() + "_shape");
  }
  reshape.attributes.erase("allowzero");
  return true;
}

}  // namespace

bool unflatten_softmax(Node& flatten) {
  if (!flatten.is("Flatten") || !has_form(flatten, 1)) return false;
  Value& x = *flatten.input(0);
  Node* softmax = flatten.output()->only_user();
  if (!x.type.shape || !softmax || !has_form(*softmax, 1) ||
      !(softmax->is("Softmax") || softmax->is("LogSoftmax") || softmax->is("Hardmax")) ||
      softmax->attributes.get_int("axis", -1) != -1) {
    return false;
  }
  Node* reshape = softmax->output()->only_user();
  if (!reshape || !reshape->is("Reshape") || !has_form(*reshape, 2)) return false;
  const Node* shape = exclusive_producer(reshape->input(1), "Shape");
  if (!shape || shape->input(0) != &x || shape->attributes.get_int("start", 0) != 0 ||
      shape->attributes.has("end")) {
    return false;
  }

  const Dims& dims = *x.type.shape;
  const int64_t stated = flatten.attributes.get_int("axis", 1);
  const int64_t first = stated < 0 ? stated + std::ssize(dims) : stated;
  if (first < 0 || first >= std::ssize(dims)) return false;
  int64_t axis = first;
  while (axis + 1 < std::ssize(dims) && dims[axis] == 1) ++axis;
  if (!std::all_of(dims.begin() + axis + 1, dims.end(), [](const Dim& dim) { return dim == 1; })) {
    return drop_allowzero(*reshape, dims, first);
  }
  softmax->attributes.set("axis", axis + 1 < std::ssize(dims) ? axis : -1);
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
