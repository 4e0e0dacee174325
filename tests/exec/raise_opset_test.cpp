// The forms that change after opset 19, to which no command raises a model. Kernels that onnx's
// backend tests judge run each before and after.
#include <gtest/gtest.h>

#include <cmath>

#include "onnxquant/exec/executor.h"
#include "onnxquant/io/opsets.h"

namespace onnxquant {
namespace {

Tensor waves(const Shape& shape) {
  Tensor tensor = Tensor::uninitialized(DataType::kFloat, shape);
  float phase = 0;
  for (float& value : tensor.mutable_values<float>()) value = std::sin(phase += 1.7F);
  return tensor;
}

/// Returns the raised node's attributes.
Attributes expect_same_at_21(std::string_view op_type, const std::vector<Shape>& shapes,
                             Attributes attributes) {
  Model model;
  model.opsets[""] = 18;
  Graph& graph = model.graph();
  Feeds feeds;
  for (const Shape& shape : shapes) feeds[graph.add_input("x").name()] = waves(shape);
  graph.add_output(graph.add_op(op_type, graph.inputs(), "y", nullptr, std::move(attributes)),
                   {"y"});
  const Tensor before = Executor(model).run(feeds).at(0).value().tensor();
  raise_opset(model, 21);
  const Tensor after = Executor(model).run(feeds).at(0).value().tensor();
  EXPECT_EQ(after.shape(), before.shape());
  for (int64_t i = 0; i < std::min(before.size(), after.size()); ++i) {
    EXPECT_NEAR(after.data<float>()[i], before.data<float>()[i], 1e-5);
  }
  return graph.nodes().back()->attributes;
}

TEST(RaiseOpset, DftKeepsItsDefaultAxis) {
  EXPECT_FALSE(expect_same_at_21("DFT", {{2, 4, 5, 1}}, {}).has("axis"));
}

TEST(RaiseOpset, GridSampleRenamesItsMode) {
  const Attributes raised =
      expect_same_at_21("GridSample", {{1, 2, 4, 5}, {1, 3, 3, 2}}, {{"mode", "bicubic"}});
  EXPECT_EQ(raised.get_string("mode", ""), "cubic");
}

TEST(RaiseOpset, GroupNormalizationRepeatsItsParameters) {
  expect_same_at_21("GroupNormalization", {{2, 6, 3}, {2}, {2}}, {{"num_groups", int64_t{2}}});
}

}  // namespace
}  // namespace onnxquant
