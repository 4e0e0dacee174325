#include "onnxquant/ops/decomposition.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

std::string name_below(const Node& node, std::string_view part) {
  return cat(node.output() ? node.output()->name() : node.op_type, '/', part);
}

}  // namespace

Value* NodeBuilder::input(size_t index) const {
  require(node_.input(index), "input ", index, " is missing");
  return node_.input(index);
}

int64_t NodeBuilder::input_rank(size_t index) const {
  const std::optional<Dims>& shape = input(index)->type.shape;
  require<UnsupportedError>(shape, "the rank of input ", index, " is unknown");
  return shape->size();
}

int64_t NodeBuilder::input_dim(size_t index, int64_t axis) const {
  axis = normalize_axis(axis, input_rank(index));
  const std::optional<int64_t> size = (*input(index)->type.shape)[axis].constant();
  require<UnsupportedError>(size, "the shape of input ", index, " is unknown");
  return *size;
}

Value* NodeBuilder::op(std::string_view op_type, const std::vector<Value*>& inputs,
                       Attributes attributes) {
  std::vector<Value*> listed = inputs;
  while (!listed.empty() && !listed.back()) listed.pop_back();
  Value& result = node_.graph().add_op(op_type, listed, name_below(node_, op_type), &node_,
                                       std::move(attributes));
  if (!node_.name.empty()) result.producer()->name = cat(node_.name, '/', op_type);
  result.producer()->metadata = node_.metadata;
  return &result;
}

Value* NodeBuilder::main_op(std::string_view op_type, const std::vector<Value*>& inputs,
                            Attributes attributes) {
  Value* result = op(op_type, inputs, std::move(attributes));
  result->producer()->name = node_.name;
  return result;
}

Value* NodeBuilder::cast(Value* value, DataType type) {
  return op("Cast", {value}, {{"to", static_cast<int64_t>(type)}});
}

Value* NodeBuilder::slice(Value* value, int64_t axis, int64_t begin, int64_t end) {
  return op("Slice", {value, integers({begin}), integers({end}), integers({axis})});
}

Value* NodeBuilder::unsqueeze(Value* value, const std::vector<int64_t>& axes) {
  return op("Unsqueeze", {value, integers(axes)});
}

Value* NodeBuilder::length(Value* value, int64_t axis) {
  Value* shape = op("Shape", {value});
  return op("Gather", {shape, integer(axis)});
}

Value* NodeBuilder::constant(Tensor tensor) {
  return &node_.graph().add_constant(name_below(node_, "constant"), std::move(tensor));
}

Value* NodeBuilder::number(float value) {
  const DataType type = input(0)->type.element;
  require<UnsupportedError>(is_floating(type), "input 0 is not known to be of a float type");
  return constant(Tensor::scalar(value).cast(type));
}

void NodeBuilder::set_output(size_t index, Value* value) {
  if (wants_output(index)) results_[index] = value;
}

}  // namespace onnxquant
