#include <gtest/gtest.h>

#include "onnxquant/shape/inference.h"
#include "testing/small_graphs.h"

namespace onnxquant {
namespace {

const Dim& dim(const Value& value, size_t axis) { return value.type.shape.value().at(axis); }

struct ControlFlowShapes : testing::Test {
  Value& integer(int64_t value) { return graph.add_constant("n", Tensor::scalar(value)); }
  Value& free_integer() {
    Value& input = graph.add_input("n");
    input.declared = {.element = DataType::kInt64, .shape = std::vector<DeclaredDim>()};
    return input;
  }
  static Value& doubled(Graph& where, Value& value, int64_t axis) {
    return where.add_op("Concat", {&value, &value}, "doubled", nullptr, {{"axis", axis}});
  }
  Value& element(Value& sequence, int64_t position) {
    return graph.add_op("SequenceAt", {&sequence, &integer(position)}, "element");
  }

  Model model;
  Graph& graph = model.graph();
  Value& x = float_input(graph, "x", {{.name = "batch"}, {.size = 4}});
};

TEST_F(ControlFlowShapes, IfKeepsWhatBothBranchesAgreeOn) {
  Node& node = graph.add_node("If", {&graph.add_input("condition")});
  Graph& then_branch = node.add_subgraph("then_branch");
  set_outputs(then_branch, {&doubled(then_branch, x, 1)});
  set_outputs(node.add_subgraph("else_branch"), {&x});
  const Value& y = node.add_output("y");
  infer_shapes(model);
  EXPECT_EQ(dim(y, 0), dim(x, 0));
  EXPECT_EQ(dim(y, 1).lower_bound(), 4);
  EXPECT_EQ(dim(y, 1).upper_bound(), 8);
}

TEST_F(ControlFlowShapes, GrowingStateHasOneSymbolInsideAndAnotherOutside) {
  SmallLoop loop(graph, integer(3), {&x});
  Value& next = doubled(loop.body, *loop.carried[0], 1);
  set_outputs(loop.body, {&next});
  const Value& y = loop.node.add_output("y");
  infer_shapes(model);
  EXPECT_EQ(dim(*loop.carried[0], 0), dim(x, 0));
  EXPECT_EQ(dim(y, 0), dim(x, 0));
  const Dim inside = dim(*loop.carried[0], 1);
  ASSERT_TRUE(inside.as_symbol() && dim(y, 1).as_symbol());
  EXPECT_EQ(dim(next, 1), inside * 2);
  EXPECT_NE(dim(y, 1), inside);
}

TEST_F(ControlFlowShapes, AChangeThatTakesManyTripsToArriveIsSeen) {
  for (const size_t length : {2, 3, 9}) {
    SmallLoop loop(graph, integer(20), std::vector<Value*>(length, &x));
    set_outputs(loop.body, {&doubled(loop.body, *loop.carried[0], 1)});
    set_outputs(loop.body, {loop.carried.begin(), loop.carried.end() - 1});
    for (size_t i = 0; i < length; ++i) loop.node.add_output("y");
    infer_shapes(model);
    for (const Value* y : loop.node.outputs()) {
      EXPECT_EQ(y->type.element, DataType::kFloat);
      EXPECT_FALSE(y->type.shape && dim(*y, 1).constant()) << length;
    }
  }
}

TEST_F(ControlFlowShapes, AStackKeepsSymbolsOnlyIfThereIsATrip) {
  std::vector<const Value*> stacks;
  for (Value* trips : {&integer(3), &free_integer()}) {
    SmallLoop loop(graph, *trips, {});
    set_outputs(loop.body, {&x});
    stacks.push_back(&loop.node.add_output("stack"));
  }
  infer_shapes(model);
  EXPECT_EQ(stacks[0]->type.shape, (Dims{3, dim(x, 0), 4}));
  EXPECT_FALSE(dim(*stacks[1], 0).constant());
  EXPECT_NE(dim(*stacks[1], 1), dim(x, 0));
  EXPECT_EQ(dim(*stacks[1], 2), 4);
}

TEST_F(ControlFlowShapes, DeeplyNestedLoopsFinish) {
  Graph* where = &graph;
  Value* state = &x;
  Value& trips = integer(2);
  for (int depth = 0; depth < 30; ++depth) {
    const SmallLoop loop(*where, trips, {state, &x});
    set_outputs(*where, {&loop.node.add_output("y")});
    set_outputs(*where, {&doubled(*where, *state, 1)});
    where = &loop.body;
    state = loop.carried[0];
  }
  set_outputs(*where, {state, state});
  infer_shapes(model);
  EXPECT_EQ(graph.outputs()[0]->type.element, DataType::kFloat);
}

TEST_F(ControlFlowShapes, TheTensorsOfASequenceShareOnlyWhatIsTheSame) {
  Value& sequence = graph.add_op("SequenceConstruct", {&x, &doubled(graph, x, 1)}, "sequence");
  const Value& first = element(sequence, 0);
  const Value& second = element(sequence, 1);
  infer_shapes(model);
  EXPECT_EQ(dim(first, 0), dim(x, 0));
  EXPECT_NE(dim(first, 1), dim(second, 1));
  EXPECT_EQ(dim(first, 1).upper_bound(), 8);
}

TEST_F(ControlFlowShapes, SplitPartsAreConstantOnlyIfAllAreEqual) {
  const auto part = [&](int64_t length) -> const Value& {
    return element(graph.add_op("SplitToSequence", {&x, &integer(length)}, "parts", nullptr,
                                {{"axis", int64_t{1}}}),
                   0);
  };
  const Value& even = part(2);
  const Value& uneven = part(3);
  infer_shapes(model);
  EXPECT_EQ(even.type.shape, (Dims{dim(x, 0), 2}));
  EXPECT_FALSE(dim(uneven, 1).constant());
}

TEST_F(ControlFlowShapes, AListBuiltInALoopHasTheRankOfItsTensors) {
  SmallLoop loop(graph, free_integer(), {&graph.add_op("SequenceEmpty", {}, "empty")});
  set_outputs(loop.body, {&loop.body.add_op("SequenceInsert", {loop.carried[0], &x}, "longer")});
  const Value& y = graph.add_op("ConcatFromSequence", {&loop.node.add_output("list")}, "y", nullptr,
                                {{"axis", int64_t{0}}});
  infer_shapes(model);
  EXPECT_FALSE(y.type.is_sequence);
  EXPECT_NE(dim(y, 0), dim(x, 0));
  EXPECT_EQ(dim(y, 1), 4);
}

}  // namespace
}  // namespace onnxquant
