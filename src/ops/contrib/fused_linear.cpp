// ONNX Runtime's convolutions and matrix products with other operators fused in.
#include <algorithm>
#include <numeric>

#include "core/operands.h"
#include "onnxquant/ops/decomposition.h"

namespace onnxquant {
namespace {

constexpr std::string_view kActivationPrefix = "activation";

Attributes without_activation(const Attributes& attributes) {
  Attributes rest;
  for (const auto& [name, value] : attributes.entries()) {
    if (!name.starts_with(kActivationPrefix)) rest.set(name, value);
  }
  return rest;
}

Value* activate(NodeBuilder& build, Value* x, const Attributes& parameters) {
  const std::string name = build.attributes().get_string("activation", "");
  if (name.empty()) return x;
  if (name == "HardSwish") {
    return build.op("Mul", {x, build.op("HardSigmoid", {x}, {{"alpha", 1.0F / 6}})});
  }
  choice_index(build.attributes(), "activation",
               {"Relu", "LeakyRelu", "Tanh", "Sigmoid", "HardSigmoid", "Elu", "Selu", "Softplus",
                "Softsign", "ThresholdedRelu"});
  return build.op(name, {x}, parameters);
}

void build_fused_conv(NodeBuilder& build) {
  Value* y = build.main_op("Conv", {build.input(0), build.input(1), build.optional_input(2)},
                           without_activation(build.attributes()));
  y = build.add(y, build.optional_input(3));
  const std::string name = build.attributes().get_string("activation", "");
  const std::vector<float> numbers = build.attributes().get_floats("activation_params");
  const size_t needed = name == "Clip" || name == "HardSigmoid" ? 2 : name == "LeakyRelu" ? 1 : 0;
  require(numbers.size() >= needed, name, " needs ", needed, " activation_params");
  if (name == "Clip") {
    return build.set_output(
        0, build.op("Clip", {y, build.number(numbers[0]), build.number(numbers[1])}));
  }
  Attributes parameters;
  if (needed > 0) parameters.set("alpha", numbers[0]);
  if (needed > 1) parameters.set("beta", numbers[1]);
  build.set_output(0, activate(build, y, parameters));
}

void build_fused_gemm(NodeBuilder& build) {
  Attributes parameters;
  for (const std::string_view name : {"alpha", "beta", "gamma"}) {
    const Attribute* value = build.attributes().find(cat(kActivationPrefix, '_', name));
    if (value) parameters.set(name, *value);
  }
  Value* y = build.main_op("Gemm", {build.input(0), build.input(1), build.optional_input(2)},
                           without_activation(build.attributes()));
  build.set_output(0, activate(build, y, parameters));
}

Value* transposed_operand(NodeBuilder& build, size_t index, char letter) {
  const bool swaps = build.attributes().get_int(cat("trans", letter), 0);
  const bool moves_batch = build.attributes().get_int(cat("transBatch", letter), 0);
  if ((!swaps && !moves_batch) || build.input_rank(index) < 2) return build.input(index);
  std::vector<int64_t> order(build.input_rank(index));
  std::iota(order.begin(), order.end(), 0);
  if (moves_batch) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  if (swaps) std::iter_swap(order.end() - 2, order.end() - 1);
  return build.op("Transpose", {build.input(index)}, {{"perm", order}});
}

void build_fused_matmul(NodeBuilder& build) {
  Value* y = build.main_op("MatMul",
                           {transposed_operand(build, 0, 'A'), transposed_operand(build, 1, 'B')});
  const float alpha = build.attributes().get_float("alpha", 1);
  build.set_output(0, alpha == 1 ? y : build.op("Mul", {y, build.number(alpha)}));
}

void build_matmul_integer_to_float(NodeBuilder& build) {
  Value* sums = build.main_op("MatMulInteger", {build.input(0), build.input(1),
                                                build.optional_input(4), build.optional_input(5)});
  Value* scale = build.op("Mul", {build.input(2), build.input(3)});
  Value* y = build.op("Mul", {build.op("CastLike", {sums, scale}), scale});
  build.set_output(0, build.add(y, build.optional_input(6)));
}

void build_dynamic_quantize_matmul(NodeBuilder& build) {
  Value* levels = build.op("DynamicQuantizeLinear", {build.input(0)});
  Value& scale = levels->producer()->add_output("scale");
  Value& zero_point = levels->producer()->add_output("zero_point");
  Value* sums = build.main_op("MatMulInteger",
                              {levels, build.input(1), &zero_point, build.optional_input(3)});
  Value* y = build.op(
      "Mul", {build.cast(sums, DataType::kFloat), build.op("Mul", {&scale, build.input(2)})});
  build.set_output(0, build.add(y, build.optional_input(4)));
}

constexpr int kCastLikeOpset = 15;

const DecomposedFamily kFamily{
    {kMicrosoftDomain, "FusedConv", build_fused_conv, kOldestOpset, true},
    {kMicrosoftDomain, "FusedGemm", build_fused_gemm, kOldestOpset, true},
    {kMicrosoftDomain, "FusedMatMul", build_fused_matmul, kOldestOpset, true},
    {kMicrosoftDomain, "TransposeMatMul", build_fused_matmul, kOldestOpset, true},
    {kMicrosoftDomain, "MatMulIntegerToFloat", build_matmul_integer_to_float, kCastLikeOpset},
    {kMicrosoftDomain, "DynamicQuantizeMatMul", build_dynamic_quantize_matmul},
};

}  // namespace
}  // namespace onnxquant
