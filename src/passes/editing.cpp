#include "editing.h"

#include <algorithm>

#include "onnxquant/support/limits.h"

namespace onnxquant {
namespace {

bool is_unused(const Value* value) { return !value || value->uses().empty(); }

void remove_if_unused(std::vector<Value*> values) {
  while (!values.empty()) {
    Value* value = values.back();
    values.pop_back();
    if (!value || !is_unused(value)) continue;
    // Graph::remove_unused() takes it off the list later, all such constants in one go.
    if (value->constant()) value->set_constant(Tensor::scalar(false));
    Node* producer = value->producer();
    if (producer && producer->graph().contains(*producer) &&
        std::ranges::all_of(producer->outputs(), is_unused)) {
      values.insert(values.end(), producer->inputs().begin(), producer->inputs().end());
      producer->graph().remove_node(*producer);
    }
  }
}

}  // namespace

void remove_with_inputs(Node& node) {
  std::vector<Value*> inputs = node.inputs();
  node.graph().remove_node(node);
  remove_if_unused(std::move(inputs));
}

void replace_input(Node& node, size_t index, Value* value) {
  Value* old = node.input(index);
  node.set_input(index, value);
  remove_if_unused({old});
}

void replace_constant_input(Node& node, size_t index, Tensor tensor, std::string_view new_name) {
  if (node.constant_input(index) && node.input(index)->only_user()) {
    node.input(index)->set_constant(std::move(tensor));
  } else {
    replace_input(node, index, &node.graph().add_constant(new_name, std::move(tensor)));
  }
}

void replace_node(Node& node, Value& result) {
  node.output()->hand_over_to(result);
  remove_with_inputs(node);
}

Node* exclusive_producer(const Value* value, std::string_view op_type) {
  Node* producer = value ? value->producer() : nullptr;
  const bool matches = producer && producer->is(op_type) && has_form(*producer, 1) &&
                       value->only_user() && &value->only_user()->graph() == &producer->graph();
  return matches ? producer : nullptr;
}

bool has_form(const Node& node, size_t inputs) {
  for (size_t i = 0; i < inputs; ++i) {
    if (!node.input(i)) return false;
  }
  return node.outputs().size() == 1 && node.output();
}

bool is_weight(const Tensor* tensor) {
  return tensor && tensor->size() > 0 &&
         (tensor->type() == DataType::kFloat || is_half(tensor->type()));
}

std::optional<double> scalar_operand(const Value* constant, const Value& other) {
  const Tensor* tensor = constant ? constant->constant() : nullptr;
  if (!tensor || tensor->size() != 1) return std::nullopt;
  if (!is_floating(tensor->type()) && !is_integer(tensor->type())) return std::nullopt;
  if (tensor->rank() > (other.type.shape ? std::ssize(*other.type.shape) : 0)) return std::nullopt;
  return tensor->to_double();
}

GrowthBudget::GrowthBudget(const Model& model) : bytes_left_(16 * limits::kFoldedGrowthBytes) {
  // Enough for every weight to be tied to a transposed copy, or widened from float16.
  model.graph().for_each_graph([&](const Graph& graph) {
    for (const Value* value : graph.constants())
      bytes_left_ += std::ssize(value->constant()->bytes());
  });
}

bool GrowthBudget::spend(int64_t bytes) {
  if (bytes > bytes_left_) return false;
  bytes_left_ -= bytes;
  return true;
}

}  // namespace onnxquant
