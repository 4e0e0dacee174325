#include "onnxquant/passes/prepare.h"

#include "onnxquant/io/opsets.h"
#include "onnxquant/passes/split_fused.h"
#include "onnxquant/shape/inference.h"
#include "onnxquant/support/error.h"
#include "rewrites.h"

namespace onnxquant {
namespace {

int64_t count_nodes(const Model& model) {
  int64_t count = 0;
  model.graph().for_each_node([&](const Node& /*node*/) { ++count; });
  return count;
}

/// A rewrite reads attributes before it edits, so one that throws has changed nothing.
bool unless_malformed(FunctionRef<bool()> rewrite) {
  try {
    return rewrite();
  } catch (const Error&) {
    return false;
  }
}

/// One walk in execution order. Each node is inferred just before it is rewritten, so what one
/// fold reveals is known at the next node, and no second round is needed.
class Simplifier {
 public:
  Simplifier(Model& model, bool fold_shapes, GrowthBudget& budget, PrepareSummary& summary)
      : inference_(model), fold_shapes_(fold_shapes), budget_(budget), summary_(summary) {}

  void simplify(Graph& graph) {
    CommonNodes common;
    for (Node* node : graph.node_snapshot()) {
      if (!graph.contains(*node)) continue;
      inference_.infer(*node);
      if (!node->subgraphs().empty()) {
        simplify_subgraphs(*node);
      } else if (!unless_malformed([&] { return rewrite(*node); })) {
        common.merge(*node);
      }
    }
  }

 private:
  void simplify_subgraphs(Node& node) {
    if (Graph* branch = taken_branch(node)) {
      simplify(*branch);
      inline_branch(node, *branch);
      ++summary_.folded_nodes;
      return;
    }
    for (const Node::Subgraph& subgraph : node.subgraphs()) simplify(*subgraph.graph);
    inference_.infer(node);
  }

  bool rewrite(Node& node) {
    if (unflatten_softmax(node) || remove_no_op(node, fold_shapes_)) return true;
    if (fold_constants(node, budget_) || (fold_shapes_ && fold_proved_contents(node))) {
      ++summary_.folded_nodes;
      return true;
    }
    return (fold_shapes_ && fold_reshape_target(node)) || use_hard_sigmoid(node);
  }

  ShapeInference inference_;
  bool fold_shapes_;
  GrowthBudget& budget_;
  PrepareSummary& summary_;
};

/// Two inputs may give a dim one name and still differ in it, and runtimes let them. So nothing is
/// folded on the strength of a name.
void simplify_without_dim_names(Model& model, bool fold_shapes, GrowthBudget& budget,
                                PrepareSummary& summary) {
  const std::vector<Value*>& inputs = model.graph().inputs();
  std::vector<DeclaredType> declared;
  for (Value* input : inputs) {
    declared.push_back(input->declared);
    if (!input->declared.shape) continue;
    for (DeclaredDim& dim : *input->declared.shape) dim.name.clear();
  }
  Simplifier(model, fold_shapes, budget, summary).simplify(model.graph());
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i]->declared = std::move(declared[i]);
}

void fold_into_layers(Graph& graph, GrowthBudget& budget, PrepareSummary& summary) {
  for (Node* node : graph.node_snapshot()) {
    if (!graph.contains(*node)) continue;
    const bool is_batch_norm = node->is("BatchNormalization");
    const bool is_folded = unless_malformed([&] {
      return fold_padding(*node) || fold_gemm_factors(*node, budget) ||
             fold_into_weights(*node, budget);
    });
    if (is_folded && is_batch_norm) ++summary.folded_batch_norms;
  }
}

void optimize(Model& model, bool fold_shapes, PrepareSummary& summary) {
  model.graph().remove_unused();
  summary.split_fused_nodes = split_fused_operators(model);
  drop_default_attributes(model);
  GrowthBudget budget(model);
  simplify_without_dim_names(model, fold_shapes, budget, summary);
  model.graph().remove_unused();
  // Afterwards, or the 3 of a hard sigmoid would go into a bias.
  model.graph().for_each_graph([&](Graph& graph) { fold_into_layers(graph, budget, summary); });
  model.graph().remove_unused();
}

}  // namespace

PrepareSummary prepare(Model& model, const PrepareOptions& options) {
  PrepareSummary summary;
  summary.nodes_before = count_nodes(model);
  if (options.optimize) optimize(model, options.fold_shapes, summary);
  infer_shapes(model);
  summary.nodes_after = count_nodes(model);
  return summary;
}

}  // namespace onnxquant
