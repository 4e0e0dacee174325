#include <gtest/gtest.h>

#include "small_network.h"
#include "tune/repair.h"

namespace onnxquant {
namespace {

/// Three products. The second reads rows that ride on large offsets, which its weights cancel.
struct FragileNetwork : SmallNetwork {
  explicit FragileNetwork(float offset) : SmallNetwork({16, 64}) {
    std::vector<float> centring(size_t{64} * 64, -1.0F / 64);
    for (size_t i = 0; i < 64; ++i) centring[i * 65] += 1;
    Graph& graph = model.graph();
    Value* first = op("MatMul", {input, constant({64, 64})}, "first");
    Value* shifted =
        op("Add", {first, &graph.add_constant("offsets", noise({16, 1}, offset))}, "shifted");
    Value* second =
        op("MatMul", {shifted, &graph.add_constant("w", Tensor::of({64, 64}, centring))}, "second");
    finish(op("MatMul", {second, constant({64, 64})}, "last"));
  }

  std::pair<Plan, std::optional<RepairCost>> repair() {
    const std::vector<size_t> all{0, 1, 2, 3};
    const Judge judge(model, *samples, all, {{"", Metric::kSqnr}});
    Planner planner(model, statistics, options, false);
    return repaired_plan(planner, {samples, &judge, {0, 1}, {2, 3}}, options);
  }
};

TEST(Repair, LeavesAGoodPlanAlone) {
  FragileNetwork net(0.1F);
  const auto [plan, cost] = net.repair();
  EXPECT_FALSE(cost);
  EXPECT_EQ(net.fate(plan, "second"), "w8a8");
}

TEST(Repair, GivesUpOnlyWhatDoesTheHarm) {
  FragileNetwork net(100);
  const auto [plan, cost] = net.repair();
  ASSERT_TRUE(cost);
  EXPECT_EQ(cost->layers, 1);
  EXPECT_EQ(net.fate(plan, "first"), "w8a8");
  EXPECT_EQ(net.fate(plan, "second"), "sensitive");
  EXPECT_EQ(net.fate(plan, "last"), "w8a8");
}

TEST(Repair, ReachesAnySqnrThatFloatHas) {
  FragileNetwork net(0.1F);
  net.options.keep_sqnr_db = 150;
  EXPECT_TRUE(net.repair().first.layers().empty());
}

}  // namespace
}  // namespace onnxquant
