#include "onnxquant/shape/inference.h"

#include <gtest/gtest.h>

#include "onnxquant/support/limits.h"

namespace onnxquant {
namespace {

Value& add_vector_input(Graph& graph) {
  Value& input = graph.add_input("x");
  input.declared = {DataType::kFloat, std::vector<DeclaredDim>{{.name = "n"}}};
  return input;
}

Value& doubled(Graph& graph, Value& value) {
  return graph.add_op("Concat", {&value, &value}, "doubled", nullptr, {{"axis", int64_t{0}}});
}

TEST(Inference, FinishesOnALongChainOfGrowingExpressions) {
  Model model;
  Graph& graph = model.graph();
  Value* last = &add_vector_input(graph);
  Value& one = graph.add_constant("one", Tensor::vector<int64_t>({1}));
  for (int i = 0; i < 25'000; ++i) {
    Value& places = graph.add_op("NonZero", {last}, "places");
    Value& size = graph.add_op("Shape", {&places}, "size", nullptr, {{"start", int64_t{1}}});
    Value& part = graph.add_op("Slice", {last, &one, &size}, "part");
    last = &graph.add_op("Concat", {last, &part}, "joined", nullptr, {{"axis", int64_t{0}}});
  }
  infer_shapes(model);
  ASSERT_TRUE(last->type.shape);
  EXPECT_LT(last->type.shape->front().to_string().size(), 2000);
}

// Each level's state grows, so no level settles on its first round.
Value& add_loops(Graph& graph, Value& state, int depth) {
  if (depth == 0) return doubled(graph, state);
  Node& loop = graph.add_node("Loop", {nullptr, nullptr, &state});
  Graph& body = loop.add_subgraph("body");
  body.add_input("trip");
  body.add_output(body.add_input("go"), {"go"});
  body.add_output(doubled(body, add_loops(body, body.add_input("state"), depth - 1)), {"next"});
  return loop.add_output("result");
}

TEST(Inference, FinishesOnTheDeepestNestOfLoops) {
  Model model;
  Value& input = add_vector_input(model.graph());
  const Value& result = add_loops(model.graph(), input, limits::kNestingDepth);
  infer_shapes(model);
  EXPECT_EQ(result.type.element, DataType::kFloat);
  EXPECT_NE(result.type.shape, input.type.shape);
}

TEST(Inference, ANodeThatMakesNoSenseSpoilsOnlyItsOwnOutputs) {
  Model model;
  Graph& graph = model.graph();
  Value& input = add_vector_input(graph);
  const Value& bad = graph.add_op("Concat", {&input}, "bad", nullptr, {{"axis", int64_t{3}}});
  const Value& good = doubled(graph, input);
  infer_shapes(model);
  EXPECT_FALSE(bad.type.shape);
  EXPECT_EQ(good.type.shape, Dims{input.type.shape->front() * 2});
}

TEST(Inference, ANodeCanBeInferredAgainAfterAnEdit) {
  Model model;
  Graph& graph = model.graph();
  Value& input = add_vector_input(graph);
  const Value& result = doubled(graph, input);
  ShapeInference inference(model);
  inference.infer(*result.producer());
  result.producer()->set_input(1, &graph.add_constant("tail", Tensor::vector<float>({1, 2, 3})));
  inference.infer(*result.producer());
  EXPECT_EQ(result.type.shape, Dims{input.type.shape->front() + 3});
}

}  // namespace
}  // namespace onnxquant
