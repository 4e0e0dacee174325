#include "onnxquant/calib/calibrate.h"

#include <gtest/gtest.h>

#include "onnxquant/shape/inference.h"
#include "onnxquant/support/parallel.h"
#include "random_tensors.h"
#include "testing/expectations.h"
#include "testing/small_graphs.h"

namespace onnxquant {
namespace {

struct Calibrate : testing::Test {
  static Value& conv(Graph& where, Value& input, std::string_view name) {
    return where.add_op("Conv", {&input, &where.add_constant("w", normal_tensor({3, 3, 1}, 1))},
                        name);
  }
  Statistics run(int count) {
    infer_shapes(model);
    std::vector<Feeds> samples(count, extra);
    for (int i = 0; i < count; ++i) samples[i].emplace("x", normal_tensor({1, 3, 20 + i}, i));
    return calibrate(model, *samples_of(samples));
  }

  Model model;
  Graph& graph = model.graph();
  Value& x = float_input(graph, "x", {{.size = 1}, {.size = 3}, {.name = "length"}});
  Feeds extra;
};

TEST_F(Calibrate, ObservesOnlyWhatCouldBeQuantized) {
  Value& relu = graph.add_op("Relu", {&conv(graph, x, "absorbed")}, "relu");
  Value& sum = graph.add_op("Add", {&conv(graph, relu, "conv"), &relu}, "sum");
  Value& flat = graph.add_op("Flatten", {&sum}, "flat");
  set_outputs(graph, {&graph.add_op("Erf", {&graph.add_op("Sin", {&flat}, "sin")}, "far")});
  Statistics statistics = run(3);
  std::vector<std::string> names;
  names.reserve(statistics.tensors.size());
  for (const auto& entry : statistics.tensors) names.push_back(entry.first);
  EXPECT_EQ(names, (std::vector<std::string>{"conv", "flat", "relu", "sum", "x"}));
  EXPECT_EQ(statistics.find("relu")->elements, 3 * (20 + 21 + 22));
  EXPECT_EQ(statistics.find("sum")->channels->size(), 3);
  statistics.tensors["sum"].channels.reset();
  EXPECT_TRUE(statistics.tensors["flat"] == statistics.tensors["sum"]);
}

TEST_F(Calibrate, AProductIsObservedAfterItsBias) {
  Value& rows = graph.add_op("Transpose", {&x}, "rows", nullptr, {{"perm", Shape{0, 2, 1}}});
  Value& weight = graph.add_constant("w", normal_tensor({3, 2}, 1));
  Value& product = graph.add_op("MatMul", {&rows, &weight}, "product");
  set_outputs(graph,
              {&graph.add_op("Add", {&graph.add_constant("b", floats({1, 2})), &product}, "y")});
  const Statistics statistics = run(1);
  EXPECT_EQ(statistics.find("rows")->channels->size(), 3);
  EXPECT_EQ(statistics.find("x")->max, statistics.find("rows")->max);
  EXPECT_EQ(statistics.find("product"), nullptr);
  EXPECT_EQ(statistics.find("y")->elements, 40);
}

TEST_F(Calibrate, TellsUnreachedFromUnavailable) {
  SmallLoop loop(graph, graph.add_constant("n", Tensor::scalar<int64_t>(0)), {&x});
  set_outputs(loop.body, {&conv(loop.body, *loop.carried[0], "unreached")});
  set_outputs(graph,
              {&loop.node.add_output("y"), &conv(graph, unknown_op(graph, x, "a"), "behind")});
  const Statistics statistics = run(2);
  EXPECT_TRUE(*statistics.find("unreached") == TensorStatistics());
  EXPECT_EQ(statistics.find("behind")->unavailable, 2);
  extra["a"] = normal_tensor({1, 3, 5}, 0);
  EXPECT_EQ(run(2).find("behind")->elements, 30);
}

TEST_F(Calibrate, ThreadsChangeNothing) {
  set_outputs(graph, {&conv(graph, conv(graph, x, "a"), "b")});
  set_thread_count(1);
  const Statistics alone = run(40);
  set_thread_count(4);
  EXPECT_TRUE(run(40) == alone);
  set_thread_count(0);
}

TEST_F(Calibrate, AnErrorNamesTheSampleAndTheNode) {
  set_outputs(graph, {&conv(graph, x, "y")});
  extra["x"] = normal_tensor({1, 4, 5}, 0);
  EXPECT_TRUE(fails_with("fails on the sample", [&] { run(1); }));
  EXPECT_TRUE(fails_with("the Conv that makes 'y'", [&] { run(1); }));
}

}  // namespace
}  // namespace onnxquant
