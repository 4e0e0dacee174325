#include <algorithm>
#include <unordered_set>

#include "rewrites.h"

namespace onnxquant {

Graph* taken_branch(const Node& node) {
  const Tensor* condition = node.is("If") ? node.constant_input(0) : nullptr;
  if (!condition || condition->type() != DataType::kBool || condition->size() != 1) return nullptr;
  const std::string_view name = condition->to_int() ? "then_branch" : "else_branch";
  const auto found = std::ranges::find(node.subgraphs(), name, &Node::Subgraph::attribute);
  if (found == node.subgraphs().end()) return nullptr;
  Graph& branch = *found->graph;
  return branch.inputs().empty() && branch.outputs().size() == node.outputs().size() ? &branch
                                                                                     : nullptr;
}

void inline_branch(Node& node, Graph& branch) {
  std::unordered_set<const Value*> unclaimed;
  for (const Value* result : branch.outputs()) {
    if (&result->graph() == &branch) unclaimed.insert(result);
  }
  for (Node* inner : branch.node_snapshot()) node.graph().move_node(*inner, &node);
  node.graph().adopt_constants(branch);
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    Value* output = node.output(i);
    Value& result = *branch.outputs()[i];
    if (output && unclaimed.erase(&result)) {
      output->type = result.type;
      output->hand_over_to(result);
    } else if (output) {
      output->replace_uses_with(result);
    }
  }
  remove_with_inputs(node);
}

}  // namespace onnxquant
