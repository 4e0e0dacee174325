#include <algorithm>

#include "rewrites.h"

namespace onnxquant {
namespace {

/// Whether that input is a constant list of numbers that all equal `number`.
bool is_all(const Node& node, size_t index, float number) {
  const Tensor* tensor = node.constant_input(index);
  return tensor && tensor->rank() <= 1 && tensor->size() > 0 &&
         std::ranges::count(tensor->to_floats(), number) == tensor->size();
}

bool keeps_shape(const Node& node) {
  const std::optional<Dims>& shape = node.input(0)->type.shape;
  return shape && shape == node.output()->type.shape;
}

/// These can change nothing but the shape.
bool only_resizes(const Node& node) {
  return node.is("Reshape") || node.is("Flatten") || node.is("Squeeze") || node.is("Expand") ||
         node.is("Tile") || (node.is("Slice") && (!node.input(4) || is_all(node, 4, 1)));
}

bool is_inference_dropout(const Node& node) {
  return node.is("Dropout") && (!node.input(2) || is_all(node, 2, 0)) &&
         (!node.output(1) || node.output(1)->uses().empty()) && node.outputs().size() <= 2;
}

bool casts_to_own_type(const Node& node) {
  const DataType type = node.input(0)->type.element;
  return (node.is("Cast") || node.is("CastLike")) && type != DataType::kUndefined &&
         type == node.output()->type.element;
}

bool keeps_axes(const Node& node) {
  const std::vector<int64_t> order = node.attributes.get_ints("perm");
  return !order.empty() && std::ranges::is_sorted(order);
}

bool resizes_by_one(const Node& node) {
  return node.attributes.get_string("coordinate_transformation_mode", "") == "asymmetric" &&
         is_all(node, 2, 1);
}

Value* operand_of_neutral_arithmetic(const Node& node) {
  const bool commutes = node.is("Add") || node.is("Mul");
  if ((!commutes && !node.is("Sub") && !node.is("Div")) || !node.input(1)) return nullptr;
  const double neutral = node.is("Add") || node.is("Sub") ? 0 : 1;
  if (scalar_operand(node.input(1), *node.input(0)) == neutral) return node.input(0);
  if (commutes && scalar_operand(node.input(0), *node.input(1)) == neutral) return node.input(1);
  return nullptr;
}

/// The input that the node returns as it is, or null.
Value* returned_input(const Node& node, bool trust_shapes) {
  if (!node.input(0) || !node.output()) return nullptr;
  if (is_inference_dropout(node)) return node.input(0);
  if (node.outputs().size() != 1) return nullptr;
  const bool returns_first =
      node.is("Identity") || node.is("Split") || (node.is("Concat") && node.inputs().size() == 1) ||
      casts_to_own_type(node) || (node.is("Transpose") && keeps_axes(node)) ||
      (node.is("Pad") && is_all(node, 1, 0)) || (node.is("Resize") && resizes_by_one(node)) ||
      (trust_shapes && only_resizes(node) && keeps_shape(node));
  return returns_first ? node.input(0) : operand_of_neutral_arithmetic(node);
}

}  // namespace

void drop_refused_attributes(Node& node) {
  // TensorRT 10.2 refuses any reduction.
  if ((node.is("ScatterND") || node.is("ScatterElements")) &&
      node.attributes.get_string("reduction", "") == "none") {
    node.attributes.erase("reduction");
  }
  // ONNX Runtime copies them to its integer pool, which has no such attribute.
  if (node.is("AveragePool")) {
    const std::vector<int64_t> dilations = node.attributes.get_ints("dilations");
    if (std::ranges::count(dilations, 1) == std::ssize(dilations))
      node.attributes.erase("dilations");
  }
}

bool remove_no_op(Node& node, bool trust_shapes) {
  Value* input = returned_input(node, trust_shapes);
  if (!input) return false;
  Value& output = *node.output();
  if (!output.is_graph_output()) {
    output.replace_uses_with(*input);
    remove_with_inputs(node);
    return true;
  }
  // A graph's output needs a name of its own, which only a node of that graph can take.
  if (!input->producer() || &input->graph() != &node.graph() || input->is_graph_output()) {
    return false;
  }
  replace_node(node, *input);
  return true;
}

}  // namespace onnxquant
