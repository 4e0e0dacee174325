#include "onnxquant/quant/plan/selection.h"

#include <gtest/gtest.h>

#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

class Selection : public testing::Test {
 protected:
  Selection() {
    add("Conv", "/layer1/layer1.0/conv1/Conv");
    add("Relu", "/layer1/layer1.0/relu/Relu");
    add("Conv", "/layer10/conv/Conv");
    add("MatMul", "node_MatMul_3").metadata = {
        {"pkg.torch.onnx.name_scopes", "['', 'blocks.0', 'blocks.0.mlp.fc1', 'linear']"}};
    add("Add", "");
    add("Mul", "node_*");
  }

  Node& add(std::string_view op_type, std::string_view name) {
    Node& node = *model.graph().add_op(op_type, {}, cat("out", nodes.size())).producer();
    node.name = name;
    return *nodes.emplace_back(&node);
  }

  /// The positions of the selected nodes, as digits.
  std::string selected(std::string_view pattern) const {
    std::string digits;
    for (const Node* node : select_nodes(model, pattern)) digits += node->output()->name().back();
    return digits;
  }

  Model model;
  std::vector<Node*> nodes;
};

TEST_F(Selection, TakesNamesGlobsTypesAndModules) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"node_MatMul_3", "3"}, {"node_*", "5"},         {"node_M?tMul*", "3"},
      {"*conv*", "02"},       {"op:Conv", "02"},       {"op:*Mul", "35"},
      {"/layer1", "01"},      {"/layer1/", "01"},      {"layer1", "01"},
      {"layer1.0", "01"},     {"layer1.0.conv1", "0"}, {"blocks", "3"},
      {"blocks.*.mlp", "3"},  {"linear", ""},          {"out4", "4"},
      {"out0", ""},           {"layer", ""},           {"", ""}};
  for (const auto& [pattern, expected] : cases) EXPECT_EQ(selected(pattern), expected) << pattern;
}

TEST_F(Selection, TakesListsOfTypesRegularExpressionsAndNegations) {
  EXPECT_EQ(selected("op:Relu,Add"), "14");
  EXPECT_EQ(selected("not:op:Conv,*Mul"), "14");
  EXPECT_EQ(selected("re:/layer1"), "012");
  EXPECT_EQ(selected("re:layer1"), "");
  EXPECT_EQ(selected(R"(re:.*(relu|_\d$))"), "13");
  EXPECT_THROW(selected("re:*conv"), UsageError);
}

TEST_F(Selection, LaterOverridesWinFieldByField) {
  const NodeSettings settings(
      model, {.include = {"layer1"},
              .exclude = {"op:Relu"},
              .overrides = {{.pattern = "op:Conv", .quantize = false, .per_channel = false},
                            {.pattern = "layer1", .quantize = true}}});
  EXPECT_FALSE(settings.is_excluded(*nodes[0]));
  EXPECT_EQ(settings.of(*nodes[0]).per_channel, false);
  EXPECT_TRUE(settings.is_excluded(*nodes[1]));
  EXPECT_TRUE(settings.is_excluded(*nodes[2]));
  EXPECT_FALSE(settings.is_included(*nodes[3]));
}

TEST_F(Selection, APatternMustMatchUnlessThatIsWaived) {
  QuantOptions options{.exclude = {"op:Conv", "op:LSTM"}};
  EXPECT_THROW(NodeSettings(model, options), Error);
  options.allow_unmatched = true;
  EXPECT_TRUE(NodeSettings(model, options).is_excluded(*nodes[0]));
  EXPECT_EQ(unmatched_patterns(model, options), std::vector<std::string>{"op:LSTM"});
}

}  // namespace
}  // namespace onnxquant
