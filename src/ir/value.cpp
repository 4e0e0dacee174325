#include <algorithm>

#include "onnxquant/ir/model.h"

namespace onnxquant {

bool Value::is_graph_output() const {
  return std::ranges::any_of(uses_, [](const Use& use) { return use.node->is_sink(); });
}

void Value::replace_uses_with(Value& other) {
  for (const Use& use : std::vector(uses_)) use.node->set_input(use.index, &other);
}

void Value::hand_over_to(Value& successor) {
  replace_uses_with(successor);
  graph_->model().swap_names(*this, successor);
  successor.declared = declared;
  if (!successor.constant()) successor.type = type;
}

void Value::rename(std::string_view name) { graph_->model().give_name(*this, name); }

void Value::set_constant(Tensor tensor) {
  type = {tensor.type(), Dims(tensor.shape().begin(), tensor.shape().end())};
  constant_ = std::move(tensor);
}

}  // namespace onnxquant
