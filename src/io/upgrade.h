#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "onnxquant/ir/model.h"

namespace onnxquant {

/// The edits with which a rule brings one node to a later opset. New nodes go before that node.
class Upgrade {
 public:
  Upgrade(Node& old_node, DataType input_type)
      : node(old_node), attributes(old_node.attributes), float_type(input_type) {}

  Value* constant(std::string_view role, Tensor tensor) const;
  Value* ints(std::string_view role, const std::vector<int64_t>& values) const;
  /// A constant in the type of the node's first input: a scalar if `shape` is empty.
  Value* floats(std::string_view role, const std::vector<float>& values, Shape shape = {}) const;
  Value* op(std::string_view op_type, const std::vector<Value*>& inputs,
            Attributes new_attributes = {}) const;
  /// Turns a list of integers into an input. A missing one stays omitted.
  void ints_to_input(std::string_view attribute, size_t index) const;
  /// The same where an empty list means what a missing one does.
  void optional_ints_to_input(std::string_view attribute, size_t index) const;
  void float_to_input(std::string_view attribute, size_t index) const;
  /// Makes the node another operator, without attributes.
  void become(std::string_view op_type, const std::vector<Value*>& inputs) const;
  /// Puts a new node after this one, whose output takes the place and the name of the output at
  /// `index`. That one is then named for its `role`.
  Node& supersede_output(size_t index, std::string_view role, std::string_view op_type,
                         Attributes new_attributes) const;
  /// The node's first input, or the one at `index`. Throws if it is omitted.
  Value* input(size_t index = 0) const;

  Node& node;
  Attributes& attributes;
  /// That of the node's first input.
  const DataType float_type;

 private:
  std::string name_for(std::string_view role) const;
};

struct UpgradeRule {
  /// The opset that changed these operators.
  int opset;
  /// None means all.
  std::vector<std::string_view> op_types;
  void (*apply)(const Upgrade&);
};

/// Each is ordered by opset. The first two have the changes up to kOldestOpset.
std::span<const UpgradeRule> rules_for_old_opsets();
std::span<const UpgradeRule> rules_for_experimental_operators();
std::span<const UpgradeRule> rules_for_new_opsets();

}  // namespace onnxquant
