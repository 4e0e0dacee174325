#include "onnxquant/quant/emit/emit.h"

#include <gtest/gtest.h>

#include "numbers/encodings.h"
#include "onnxquant/measure/trace.h"
#include "onnxquant/quant/numbers/weights.h"
#include "small_network.h"

namespace onnxquant {
namespace {

std::unique_ptr<Model> written(const SmallNetwork& net, Plan plan) {
  choose_encodings(net.model, net.statistics, net.options, {}, plan);
  quantize_weights(net.model, plan);
  std::unique_ptr<Model> model = net.model.clone();
  emit(*model, plan);
  return model;
}

int64_t count(const Model& model, std::string_view op_type) {
  return std::ranges::count(model.graph().nodes(), op_type, &Node::op_type);
}

double sqnr_db(const SmallNetwork& net, const Model& quantized) {
  const auto output = [&](const Model& model) {
    return Executor(model).run(net.samples->load(0))[0]->tensor();
  };
  ErrorEnergy error;
  error.add(output(net.model), output(quantized));
  return *error.sqnr_db();
}

TEST(Emit, WritesOnePairForEachInThePlan) {
  const ResidualNetwork net;
  const Plan plan = net.place();
  const std::unique_ptr<Model> model = written(net, plan);
  EXPECT_EQ(count(*model, "QuantizeLinear"), plan.pairs.size());
  EXPECT_GT(sqnr_db(net, *model), 30);
}

TEST(Emit, APlanWithoutSchemesChangesNothing) {
  ResidualNetwork net;
  net.options.exclude = {"op:Conv"};
  const std::unique_ptr<Model> model = written(net, net.place());
  EXPECT_EQ(model->graph().nodes().size(), net.model.graph().nodes().size());
  EXPECT_EQ(sqnr_db(net, *model), 200);
}

TEST(Emit, FollowsThePlansRewriteAndNoOther) {
  SmallNetwork net({8, 8});
  net.finish(
      net.op("Add", {net.op("MatMul", {net.input, net.constant({8, 8})}, "a"), net.input}, "y"));
  Plan plan = net.place();
  EXPECT_EQ(count(*written(net, plan), "Add"), 2);
  plan.nodes[0].scheme->rewrite = Rewrite::kNone;
  EXPECT_EQ(count(*written(net, plan), "Add"), 1);
}

TEST(Emit, AnotherPrecisionIsAFormatAndARule) {
  SmallNetwork net({8, 64});
  // Weights that int8 holds exactly leave only the activations' error.
  std::vector<float> identity(size_t{64} * 64);
  for (size_t i = 0; i < 64; ++i) identity[i * 65] = 1;
  Value& weights = net.model.graph().add_constant("w", Tensor::of({64, 64}, identity));
  net.finish(net.op("MatMul", {net.input, &weights}, "y"));
  net.options.ranges.method = Method::kMinMax;

  const Target wide{
      .rules = {{{"MatMul"}, {.input = Format{DataType::kUint16}, .weight = kInt8Weights}}}};
  const Plan plan = place_static(net.model, net.statistics, wide, net.options);
  const std::unique_ptr<Model> model = written(net, plan);
  EXPECT_EQ(net.fate(plan, "y"), "w8a16");
  EXPECT_EQ(model->opset(), 21);
  EXPECT_NEAR(sqnr_db(net, *model), sqnr_db(net, *written(net, net.place())) + 48, 1.5);
}

}  // namespace
}  // namespace onnxquant
