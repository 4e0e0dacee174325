// Standard operators of language models that are simplest to define by older ones.
#include "core/operands.h"
#include "onnxquant/ops/decomposition.h"

namespace onnxquant {
namespace {

/// How many past samples a causal convolution reads.
Dim causal_history(const Attributes& attributes, const Dim& kernel) {
  return (kernel - 1) * attributes.get_int("dilation", 1);
}

void infer_causal_conv(ShapeContext& context) {
  const Dims input = dims_of_rank(context, 0, 3);
  const Dim history = causal_history(context.attributes(), dims_of_rank(context, 1, 3)[2]);
  context.set_output(0, context.input(0).element, input);
  context.set_output(1, context.input(0).element, Dims{input[0], input[1], history});
}

void build_causal_conv(NodeBuilder& build) {
  const int64_t length = build.input_dim(0, 2);
  const int64_t history =
      causal_history(build.attributes(), build.input_dim(1, 2)).constant().value_or(-1);
  require(history >= 0, "the kernel size and the dilation must be positive");
  Value* y = build.input(0);
  Value* past = build.optional_input(3);
  Value* padded = past ? build.op("Concat", {past, y}, {{"axis", int64_t{2}}})
                       : build.op("Pad", {y, build.integers({0, 0, history, 0, 0, 0})});
  build.set_output(1, build.slice(padded, 2, length, INT64_MAX));
  y = length == 0
          ? build.op("Identity", {y})
          : build.main_op("Conv", {padded, build.input(1), build.optional_input(2)},
                          {{"group", build.input_dim(1, 0)},
                           {"dilations", Shape{build.attributes().get_int("dilation", 1)}}});
  const bool activates =
      choice_index(build.attributes(), "activation", {"none", "silu", "swish"}) > 0;
  build.set_output(0, activates ? build.op("Mul", {y, build.op("Sigmoid", {y})}) : y);
}

void build_gated_unit(NodeBuilder& build) {
  const std::string_view activation = build.node().is("GeGLU") ? "Gelu" : "Swish";
  Value* gate = build.op(activation, {build.input(0)}, build.attributes());
  build.set_output(0, build.main_op("Mul", {gate, build.input(1)}));
}

constexpr int kSwishOpset = 24;

const DecomposedFamily kFamily{
    {"", "CausalConvWithState", build_causal_conv, kOldestOpset, false, infer_causal_conv},
    {"", "GeGLU", build_gated_unit, kSwishOpset},
    {"", "SwiGLU", build_gated_unit, kSwishOpset},
};

}  // namespace
}  // namespace onnxquant
