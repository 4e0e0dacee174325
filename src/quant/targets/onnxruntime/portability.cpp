// The default target's models are run in OpenVINO too, which moves a DequantizeLinear past some
// operators that do not allow it. It moves none past a Max, and a Max with the lowest value changes
// nothing.
#include <algorithm>
#include <limits>

#include "emit/writer.h"
#include "onnxquant/pattern/queries.h"
#include "onnxquant/support/text.h"
#include "passes.h"

namespace onnxquant {
namespace {

/// It would add the epsilon to the variance of the integers.
bool has_large_epsilon(const Node& node) {
  return node.op_type.ends_with("Normalization") && node.attributes.get_float("epsilon", 0) > 1e-4F;
}

/// It would take these sizes from an integer convolution, whose bias it then gets wrong, as
/// openvino/biases.cpp tells. Here the bias must stay in the Conv, so the sizes are hidden instead.
void hide_sizes(Model& model, const Plan& plan) {
  const bool has_convolution = std::ranges::any_of(plan.layers(), [&](const NodePlan& layer) {
    const Node& node = model.node(layer.node);
    const std::optional<Dims>& dims = node.output() ? node.output()->type.shape : std::nullopt;
    return layer.has(Mode::kStatic) && node.is("Conv") && !(dims && constant_dims(*dims));
  });
  if (!has_convolution) return;
  std::vector<Value*> shapes;
  model.graph().for_each_node([&](const Node& node) {
    if (node.is("Shape") && node.output()) shapes.push_back(node.output());
  });
  for (Value* shape : shapes) {
    const Writer writer = Writer::after(*shape);
    writer.append("Max", *shape,
                  writer.constant(cat(shape->name(), "_lowest"), Tensor::scalar(int64_t{0})),
                  "_read");
  }
}

}  // namespace

bool averages_padding(const Node& node) {
  if (!node.is("AveragePool") || !node.attributes.get_int("count_include_pad", 0)) return false;
  return node.attributes.get_string("auto_pad", "").starts_with("SAME") ||
         std::ranges::any_of(node.attributes.get_ints("pads"),
                             [](int64_t pad) { return pad != 0; });
}

void guard_other_runtimes(Model& model, const Plan& plan) {
  hide_sizes(model, plan);
  for (const NodePlan& planned : plan.nodes) {
    Node& node = model.node(planned.node);
    if (!planned.reason || !is_dequantized(node.input(0)) ||
        node.input(0)->type.element != DataType::kFloat)
      continue;
    if (!averages_padding(node) && !has_large_epsilon(node)) continue;
    const Writer writer = Writer::before(node);
    const std::string name = cat(node.input(0)->name(), "_float");
    Value& lowest =
        writer.constant(cat(name, "_lowest"), Tensor::scalar(std::numeric_limits<float>::lowest()));
    node.set_input(0, &writer.add("Max", {node.input(0), &lowest}, name, DataType::kFloat));
  }
}

}  // namespace onnxquant
