#include "onnxquant/exec/executor.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <set>

#include "onnxquant/support/parallel.h"
#include "testing/expectations.h"
#include "testing/small_graphs.h"

namespace onnxquant {
namespace {

using Names = std::vector<std::string>;
using Floats = std::vector<float>;

struct Log : Observer {
  bool wants(const Value& value) const override { return !ignored.contains(value.name()); }
  void on_value(const Value& value, Tensor& tensor) override {
    seen.push_back(value.name());
    addresses[value.name()] = tensor.bytes().data();
    if (edit) edit(value, tensor);
  }
  void on_unavailable(const Value& value) override { unavailable.insert(value.name()); }
  void on_unsupported(const Node& node, std::string_view) override {
    unsupported.push_back(node.op_type);
  }

  std::set<std::string> ignored;
  std::function<void(const Value&, Tensor&)> edit;
  Names seen;
  std::map<std::string, const char*> addresses;
  std::set<std::string> unavailable;
  Names unsupported;
};

struct ExecutorTest : testing::Test {
  Value& op(std::string_view type, const std::vector<Value*>& inputs, std::string_view name) {
    return graph.add_op(type, inputs, name);
  }
  /// An output that cannot be computed comes back empty.
  std::vector<Floats> run(const ExecutorOptions& options = {}) {
    std::vector<Floats> outputs;
    for (const auto& result : Executor(model, options).run(feeds, &log)) {
      outputs.push_back(result ? result->tensor().to_floats() : Floats());
    }
    return outputs;
  }

  Model model;
  Graph& graph = model.graph();
  Value& x = graph.add_input("x");
  Feeds feeds{{"x", floats({1, -2})}};
  Log log;
};

TEST_F(ExecutorTest, WorksInPlaceOnlyAtALastUse) {
  Value& a = op("Add", {&x, &x}, "a");
  Value& b = op("Mul", {&a, &x}, "b");
  Value& c = op("Mul", {&b, &x}, "c");
  set_outputs(graph, {&c, &a, &c, &x});
  EXPECT_EQ(run(), (std::vector<Floats>{{2, -16}, {2, -4}, {2, -16}, {1, -2}}));
  EXPECT_NE(log.addresses["a"], log.addresses["x"]);
  EXPECT_NE(log.addresses["b"], log.addresses["a"]);
  EXPECT_EQ(log.addresses["c"], log.addresses["b"]);
}

TEST_F(ExecutorTest, FreesAValueAfterItsLastUse) {
  Value& a = op("Neg", {&x}, "a");
  Value& b = op("Neg", {&a}, "b");
  set_outputs(graph, {&op("Add", {&op("Add", {&a, &b}, "c"), &b}, "d")});
  Tensor held;
  std::map<std::string, bool> is_free;
  log.edit = [&](const Value& value, Tensor& tensor) {
    if (&value == &a) held = tensor;
    is_free[value.name()] = held.is_exclusive();
  };
  run();
  EXPECT_FALSE(is_free["b"]);
  EXPECT_TRUE(is_free["c"]);
}

TEST_F(ExecutorTest, RunsOnlyWhatTheResultsNeed) {
  Value& a = op("Neg", {&x}, "a");
  set_outputs(graph, {&op("Abs", {&a}, "b")});
  EXPECT_EQ(run({.results = {{&a}}}), (std::vector<Floats>{{-1, 2}}));
  EXPECT_EQ(log.seen, (Names{"x", "a"}));
  log.seen.clear();
  run({.results = std::vector<const Value*>(), .run_all_wanted = true});
  EXPECT_EQ(log.seen, (Names{"x", "a", "b"}));
}

TEST_F(ExecutorTest, AFedTensorStandsInOnlyForWhatAnOperatorCannotCompute) {
  Value& weight = graph.add_constant("w", floats({1, 1}));
  set_outputs(graph, {&op("Add", {&unknown_op(graph, x, "a"), &weight}, "b")});
  feeds["w"] = feeds["b"] = floats({10, 20});
  EXPECT_EQ(run(), (std::vector<Floats>{{}}));
  feeds["a"] = floats({1, 2});
  log.unsupported.clear();
  EXPECT_EQ(run(), (std::vector<Floats>{{2, 3}}));
  EXPECT_TRUE(log.unsupported.empty());
}

TEST_F(ExecutorTest, AnInputWithADefaultNeedNotBeFed) {
  set_outputs(graph, {&op("Neg", {&x}, "a")});
  feeds.clear();
  EXPECT_TRUE(fails_with("the input 'x' is missing", [&] { run(); }));
  x.default_value = floats({3});
  EXPECT_EQ(run(), (std::vector<Floats>{{-3}}));
}

TEST_F(ExecutorTest, AnObserverChangesWhatLaterNodesRead) {
  set_outputs(graph, {&op("Neg", {&op("Neg", {&x}, "a")}, "b")});
  log.edit = [](const Value& value, Tensor& tensor) {
    if (value.name() == "a") tensor = floats({7});
  };
  EXPECT_EQ(run(), (std::vector<Floats>{{-7}}));
}

TEST_F(ExecutorTest, AChangedInputReachesOnlyThatNode) {
  struct Swap : Log {
    bool wants_inputs(const Node& node) const override { return node.is("Mul"); }
    void on_inputs(const Node&, std::span<Datum> inputs) override { inputs[1] = floats({5}); }
  } swap;
  Value& weight = graph.add_constant("w", floats({1}));
  set_outputs(graph, {&op("Add", {&op("Mul", {&x, &weight}, "a"), &weight}, "b")});
  EXPECT_EQ(Executor(model).run(feeds, &swap)[0]->tensor().to_floats(), (Floats{6, -9}));
}

TEST_F(ExecutorTest, WeightsAreComputedJustBeforeTheirUse) {
  Value& weight = graph.add_constant("w", floats({1}));
  Value& late = op("Neg", {&op("Neg", {&weight}, "late1")}, "late2");
  Value& early = op("Abs", {&weight}, "early");
  set_outputs(graph, {&op("Add", {&op("Add", {&x, &early}, "a"), &late}, "b")});
  EXPECT_EQ(run(), (std::vector<Floats>{{3, 0}}));
  EXPECT_EQ(log.seen, (Names{"x", "early", "a", "late1", "late2", "b"}));
}

TEST_F(ExecutorTest, AFusedClampGivesTheSameAndNeverShowsEarly) {
  feeds["x"] = Tensor::of<float>({1, 1, 1, 3}, {1, -2, 5});
  Value& between =
      op("Conv", {&x, &graph.add_constant("w", Tensor::of<float>({1, 1, 1, 1}, {2}))}, "c");
  Value& high = graph.add_constant("high", Tensor::scalar(6.0F));
  Value& y = op("Clip", {&between, nullptr, &high}, "y");
  set_outputs(graph, {&y});
  Floats shown;
  log.edit = [&](const Value& value, Tensor& tensor) {
    if (&value == &between) shown = tensor.to_floats();
  };
  EXPECT_EQ(run(), (std::vector<Floats>{{2, -4, 6}}));
  EXPECT_EQ(shown, (Floats{2, -4, 10}));
  log.ignored = {"c"};
  EXPECT_EQ(run(), (std::vector<Floats>{{2, -4, 6}}));
  EXPECT_EQ(run({.results = {{&between, &y}}}), (std::vector<Floats>{{2, -4, 10}, {2, -4, 6}}));
}

TEST_F(ExecutorTest, AnUnknownOperatorTakesOnlyItsDependents) {
  Value& lost = op("Neg", {&unknown_op(graph, x, "a")}, "lost");
  set_outputs(graph, {&lost, &op("Neg", {&x}, "kept")});
  EXPECT_EQ(run(), (std::vector<Floats>{{}, {-1, 2}}));
  EXPECT_EQ(log.unavailable, (std::set<std::string>{"a", "lost"}));
  EXPECT_EQ(log.unsupported, Names{"Mystery"});
  EXPECT_EQ(unsupported_nodes(model).size(), 1);
}

TEST_F(ExecutorTest, AndSoInsideALoop) {
  SmallLoop loop(graph, graph.add_constant("n", Tensor::scalar<int64_t>(3)), {&x, &x});
  Value& lost = unknown_op(loop.body, *loop.carried[0], "lost");
  set_outputs(loop.body, {&lost, &loop.body.add_op("Add", {loop.carried[1], &x}, "sum"), &lost});
  set_outputs(graph, {&loop.node.add_output("a"), &loop.node.add_output("b"),
                      &loop.node.add_output("stacked")});
  EXPECT_EQ(run(), (std::vector<Floats>{{}, {4, -8}, {}}));
  EXPECT_EQ(std::ranges::count(log.seen, "sum"), 3);
  feeds["lost"] = floats({9});
  EXPECT_EQ(run(), (std::vector<Floats>{{9}, {4, -8}, {9, 9, 9}}));
}

TEST_F(ExecutorTest, AnUnavailableConditionTakesBothBranches) {
  Node& node = graph.add_node("If", {&unknown_op(graph, x, "condition")});
  for (const std::string name : {"then_branch", "else_branch"}) {
    Graph& branch = node.add_subgraph(name);
    set_outputs(branch, {&branch.add_op("Neg", {&x}, name)});
  }
  set_outputs(graph, {&node.add_output("y")});
  EXPECT_EQ(run(), std::vector<Floats>(1));
  EXPECT_EQ(log.unavailable,
            (std::set<std::string>{"condition", "then_branch", "else_branch", "y"}));
  EXPECT_EQ(log.unsupported, Names{"Mystery"});
}

TEST_F(ExecutorTest, ACapturedValueOutlivesEveryTrip) {
  Value& a = op("Neg", {&x}, "a");
  SmallLoop loop(graph, graph.add_constant("n", Tensor::scalar<int64_t>(3)), {&a});
  set_outputs(loop.body, {&loop.body.add_op("Add", {&a, loop.carried[0]}, "sum")});
  set_outputs(graph, {&loop.node.add_output("y")});
  EXPECT_EQ(run(), (std::vector<Floats>{{-4, 8}}));
}

TEST_F(ExecutorTest, AnErrorNamesTheNodeAndThoseAroundIt) {
  SmallLoop loop(graph, graph.add_constant("n", Tensor::scalar<int64_t>(1)), {&x});
  loop.node.name = "decoder";
  Value& three = graph.add_constant("w", floats({1, 2, 3}));
  set_outputs(loop.body, {&loop.body.add_op("Add", {&three, loop.carried[0]}, "sum")});
  set_outputs(graph, {&loop.node.add_output("y")});
  EXPECT_TRUE(fails_with("Loop 'decoder': the Add that makes 'sum': ", [&] { run(); }));
}

TEST_F(ExecutorTest, TakesAVeryLongChain) {
  Value* value = &x;
  for (int i = 0; i < 50'000; ++i) value = &op("Neg", {value}, cat("v", i));
  set_outputs(graph, {value});
  EXPECT_EQ(Executor(model).run(feeds)[0]->tensor().to_floats(), (Floats{1, -2}));
}

TEST_F(ExecutorTest, RunsEachSampleOnce) {
  set_outputs(graph, {&op("Neg", {&x}, "a")});
  const Executor executor(model);
  set_thread_count(3);
  for (size_t count = 0; count < 9; ++count) {
    std::vector<float> sums(count);
    executor.for_each_sample(count, [&](size_t index) {
      sums[index] -= executor.run({{"x", floats({index + 1.0F})}})[0]->tensor().to_floats()[0];
    });
    for (size_t index = 0; index < count; ++index) EXPECT_EQ(sums[index], index + 1);
  }
  set_thread_count(0);
}

}  // namespace
}  // namespace onnxquant
