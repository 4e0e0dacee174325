#include "onnxquant/ir/consistency.h"
#include "onnxquant/ir/model.h"
#include "testing/expectations.h"

namespace onnxquant {
namespace {

std::string op_types(const Graph& graph) {
  std::vector<std::string> types;
  graph.for_each_node([&](const Node& node) { types.push_back(node.op_type); });
  return join(types);
}

/// y = If(x) { Neg(Relu(x)) }, with the Relu outside and stored last.
Value& build_unsorted_branch(Graph& graph) {
  Value& x = graph.add_input("x");
  Value& y = graph.add_op("If", {&x}, "y");
  Value& captured = graph.add_op("Relu", {&x}, "t");
  Graph& branch = y.producer()->add_subgraph("then_branch");
  branch.add_output(branch.add_op("Neg", {&captured}, "t"), {"t"});
  graph.add_output(y, {"y"});
  return y;
}

TEST(Graph, TheConsistencyCheckFindsAValueOutOfReach) {
  const Model model;
  Graph& graph = model.graph();
  const Value& y = build_unsorted_branch(graph);
  EXPECT_THROW(check_consistency(model, "building"), std::logic_error);
  graph.sort_nodes();
  EXPECT_NO_THROW(check_consistency(model, "sorting"));
  graph.sink().set_input(0, y.producer()->subgraph("then_branch").outputs()[0]);
  EXPECT_THROW(check_consistency(model, "rewiring"), std::logic_error);
}

TEST(Graph, ACapturedValueIsADependency) {
  const Model model;
  const Value& y = build_unsorted_branch(model.graph());
  model.graph().sort_nodes();
  model.graph().remove_unused();
  EXPECT_EQ(op_types(model.graph()), "Relu, If, Neg");
  EXPECT_EQ(y.producer()->captured_values(), std::vector{model.find_value("t")});
  EXPECT_EQ(model.find_value("t_1")->producer()->op_type, "Neg");
}

TEST(Graph, RemovingAnIfFreesWhatItCaptured) {
  const Model model;
  Value& y = build_unsorted_branch(model.graph());
  model.graph().sort_nodes();
  y.replace_uses_with(*model.find_value("x"));
  model.graph().remove_unused();
  EXPECT_EQ(op_types(model.graph()), "");
  EXPECT_EQ(model.find_value("t"), nullptr);
}

TEST(Graph, RefusesACycle) {
  const Model model;
  Value& a = model.graph().add_op("Relu", {}, "a");
  a.producer()->set_input(0, &model.graph().add_op("Neg", {&a}, "b"));
  EXPECT_TRUE(fails_with("cycle", [&] { model.graph().sort_nodes(); }));
}

TEST(Graph, ASuccessorTakesTheNameAndTheUses) {
  const Model model;
  Value& y = build_unsorted_branch(model.graph());
  Value& folded = model.graph().add_constant("folded", Tensor::scalar(1.0F));
  y.hand_over_to(folded);
  EXPECT_EQ(model.find_value("y"), &folded);
  EXPECT_TRUE(folded.is_graph_output());
  EXPECT_TRUE(y.uses().empty());
}

TEST(Model, ACloneKeepsIdsAndIsIndependent) {
  const Model model;
  const Value& y = build_unsorted_branch(model.graph());
  model.graph().sort_nodes();
  const auto copy = model.clone();
  EXPECT_EQ(op_types(copy->graph()), "Relu, If, Neg");
  EXPECT_EQ(copy->node_id_limit(), model.node_id_limit());
  copy->value(y.id()).replace_uses_with(*copy->find_value("x"));
  copy->graph().remove_unused();
  EXPECT_EQ(op_types(copy->graph()), "");
  EXPECT_EQ(op_types(model.graph()), "Relu, If, Neg");
}

}  // namespace
}  // namespace onnxquant
