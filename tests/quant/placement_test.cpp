#include <gtest/gtest.h>

#include "small_network.h"

namespace onnxquant {
namespace {

TEST(Placement, EachFloatNodeHasOnePlan) {
  const ResidualNetwork net;
  const Plan plan = net.place();
  EXPECT_EQ(plan.nodes.size(), net.model.graph().nodes().size());
  for (const char* layer : {"first", "second", "last"}) EXPECT_EQ(net.fate(plan, layer), "w8a8");
  EXPECT_EQ(net.fate(plan, "relu"), "a8");
  EXPECT_EQ(net.fate(plan, "y"), "after_last_layer");
}

TEST(Placement, TheTargetsRulesSayWherePairsStand) {
  ResidualNetwork net;
  const auto written = [&] {
    return std::ranges::count(net.place().pairs, true, &Pair::at_source);
  };
  EXPECT_EQ(written(), 4);
  net.options.target = "tensorrt";
  EXPECT_EQ(written(), 0);
  for (const Encoding& encoding : net.place().encodings) {
    EXPECT_EQ(encoding.format, kSymmetricInt8Activations);
  }
}

TEST(Placement, OptionsChangeTheFormatsOfARule) {
  ResidualNetwork net;
  net.options.weights = DataType::kUint8;
  net.options.reduce_range = true;
  const Scheme scheme = *net.place().nodes[0].scheme;
  EXPECT_EQ(scheme.name(), "w7a8");
  EXPECT_EQ(scheme.weight->middle(), 128);
  EXPECT_EQ(scheme.saturation, Saturation::kNone);
}

TEST(Placement, AnExcludedLayerKeepsItsWeightsAndItsClampFollows) {
  ResidualNetwork net;
  net.options.exclude = {"first"};
  const Plan plan = net.place();
  EXPECT_EQ(net.fate(plan, "first"), "excluded");
  EXPECT_EQ(net.fate(plan, "relu"), "float_neighbours");
  EXPECT_EQ(net.fate(plan, "last"), "w8a8");
}

TEST(Placement, ARisingHarmMovesALayerToStoredWeightsAndThenToFloat) {
  const ResidualNetwork net;
  const ValueId input = net.input->id();
  const NodeId first = net.id("first");
  EXPECT_EQ(net.fate(net.place({.tensors = {{input, 1e-3}}}), "first"), "w8a8");
  EXPECT_EQ(net.fate(net.place({.tensors = {{input, 10}}}), "first"), "w8");
  const Plan plan = net.place({.weights = {{first, 10}}});
  EXPECT_EQ(net.fate(plan, "first"), "sensitive");
  EXPECT_EQ(net.fate(plan, "last"), "w8a8");
}

TEST(Placement, DynamicLayersWithoutAKernelStoreTheirWeights) {
  SmallNetwork net({1, 8, 4, 4});
  Value* conv = net.op("Conv", {net.input, net.constant({8, 8, 1, 1})}, "conv");
  net.finish(net.op("MatMul", {conv, net.constant({4, 4})}, "product"));
  const Plan plan = place_dynamic(net.model, target_for({}), {});
  EXPECT_EQ(net.fate(plan, "conv"), "w8");
  EXPECT_EQ(net.fate(plan, "product"), "w8a8-dynamic");
}

}  // namespace
}  // namespace onnxquant
