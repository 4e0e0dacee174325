// The edits that several passes make. Each removes at once what it leaves unused, so that later
// patterns count only real uses and a replaced weight leaves memory.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "onnxquant/ir/model.h"

namespace onnxquant {

/// Removes a node whose outputs are unused, then whatever only it needed.
void remove_with_inputs(Node& node);
/// Like Node::set_input(), then removes whatever only the old input needed.
void replace_input(Node& node, size_t index, Value* value);
/// Gives a node's input another tensor, without changing it for other readers.
void replace_constant_input(Node& node, size_t index, Tensor tensor, std::string_view new_name);
/// Removes a node in favour of a new value, which takes the name of its output.
void replace_node(Node& node, Value& result);

/// The node that makes `value`, if it is this operator and in the same graph as its only reader.
Node* exclusive_producer(const Value* value, std::string_view op_type);
/// Whether the node has exactly one output, and at least this many inputs, none of them omitted.
bool has_form(const Node& node, size_t inputs);
/// Whether it is a constant of a float type that can be quantized, and is not empty.
bool is_weight(const Tensor* tensor);
/// The number in a constant of one element, if broadcasting it leaves `other`'s shape as it is.
std::optional<double> scalar_operand(const Value* constant, const Value& other);

/// How much larger folding may still make the model's constants.
class GrowthBudget {
 public:
  explicit GrowthBudget(const Model& model);
  /// False, and nothing is spent, if that much is not left.
  bool spend(int64_t bytes);

 private:
  int64_t bytes_left_;
};

}  // namespace onnxquant
