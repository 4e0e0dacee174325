// ONNX Runtime's MoE: each token goes through the k two-layer networks that its router prefers.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/index_offsets.h"
#include "core/operands.h"
#include "onnxquant/ops/arithmetic.h"
#include "onnxquant/ops/linear.h"

namespace onnxquant {
namespace {

enum Input : size_t { kInput, kRouter, kUp, kUpBias, kDown, kDownBias, kInputCount };
enum class Activation { kRelu, kGelu, kSilu, kIdentity, kSwiglu };

struct Share {
  std::vector<int64_t> tokens;
  std::vector<float> weights;
};

/// For each expert, the tokens that it serves.
std::vector<Share> route(const Tensor& logits, const Attributes& attributes) {
  const int64_t experts = logits.dim(1), k = attributes.get_int("k", 1);
  require(k > 0 && k <= experts, "k is ", k, ", but there are ", experts, " experts");
  const bool normalizes = attributes.get_int("normalize_routing_weights", 0) == 1;
  std::vector<Share> shares(experts);
  std::vector<float> weights(experts);
  std::vector<int64_t> order(experts);
  for (int64_t token = 0; token < logits.dim(0); ++token) {
    compute::softmax(logits.values<float>().subspan(token * experts, experts), weights.data());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int64_t a, int64_t b) { return weights[a] > weights[b]; });
    float sum = 0;
    for (int64_t i = 0; i < k; ++i) sum += weights[order[i]];
    for (int64_t i = 0; i < k; ++i) {
      shares[order[i]].tokens.push_back(token);
      shares[order[i]].weights.push_back(weights[order[i]] / (normalizes ? sum : 1));
    }
  }
  return shares;
}

Tensor expert_layer(const KernelContext& context, size_t weights, int64_t expert, const Tensor& x) {
  Tensor y = matmul(x, take(context.input(weights), 0, {expert}, {}), false, true);
  const Tensor* bias = context.optional_input(weights + 1);
  if (!bias) return y;
  require_shape(*bias, {context.input(weights).dim(0), y.dim(1)}, "the experts' bias");
  return combine(compute::Binary::kAdd, y, take(*bias, 0, {expert}, {}));
}

float silu(float x, float alpha) { return x / (1 + std::exp(-alpha * x)); }

/// Gates and values alternate along each row.
Tensor swiglu(const Tensor& x, const Attributes& attributes) {
  require<UnsupportedError>(attributes.get_int("swiglu_fusion", 0) == 1,
                            "gates and values are not interleaved");
  require(x.dim(1) % 2 == 0, "a gate has no value");
  const float alpha = attributes.get_float("activation_alpha", 1),
              beta = attributes.get_float("activation_beta", 0);
  const float limit = attributes.get_float("swiglu_limit", INFINITY);
  Tensor y = Tensor::uninitialized(DataType::kFloat, {x.dim(0), x.dim(1) / 2});
  for (const float* pair = x.data<float>(); float& result : y.mutable_values<float>()) {
    result =
        silu(std::min(pair[0], limit), alpha) * (std::max(std::min(pair[1], limit), -limit) + beta);
    pair += 2;
  }
  return y;
}

Tensor activate(Tensor x, const Attributes& attributes) {
  const auto activation = choice<Activation>(attributes, "activation_type",
                                             {"relu", "gelu", "silu", "identity", "swiglu"});
  if (activation == Activation::kSwiglu) return swiglu(x, attributes);
  const std::span<float> values = x.mutable_values<float>();
  if (activation == Activation::kRelu) compute::clamp(values, {.low = 0}, values.data());
  if (activation == Activation::kGelu)
    compute::apply(compute::Unary::kGeluTanh, values, values.data());
  if (activation == Activation::kSilu)
    std::ranges::for_each(values, [](float& value) { value = silu(value, 1); });
  return x;
}

void run_mixture_of_experts(KernelContext& context) {
  require_known_form(
      context.node(), kInputCount,
      {"k", "normalize_routing_weights", "activation_type", "activation_alpha", "activation_beta",
       "swiglu_fusion", "swiglu_limit"},
      {{"use_sparse_mixer", int64_t{0}}, {"swiglu_limit_after_activation", int64_t{0}}});
  const Tensor &input = context.input(kInput), &logits = context.input(kRouter),
               &up = context.input(kUp), &down = context.input(kDown);
  const int64_t width = input.dim(-1), experts = up.dim(0);
  require_shape(logits, {logits.dim(0), experts}, "router_probs");
  // Early releases stored the weights the other way round.
  require<UnsupportedError>(up.shape() == Shape{experts, up.dim(1), width} &&
                                down.shape() == Shape{experts, width, down.dim(2)},
                            "the experts' weights have shapes ", up.shape(), " and ", down.shape());
  const Tensor x = input.reshaped({logits.dim(0), width});
  Tensor y = Tensor::zeros(DataType::kFloat, input.shape());
  const std::vector<Share> shares = route(logits, context.attributes());
  for (int64_t expert = 0; expert < experts; ++expert) {
    const auto& [tokens, weights] = shares[expert];
    if (tokens.empty()) continue;
    const Tensor raised =
        expert_layer(context, kUp, expert, take(x, 0, tokens, {std::ssize(tokens)}));
    const Tensor lowered =
        expert_layer(context, kDown, expert, activate(raised, context.attributes()));
    for (int64_t i = 0; i < lowered.size(); ++i) {
      y.mutable_data<float>()[tokens[i / width] * width + i % width] +=
          weights[i / width] * lowered.data<float>()[i];
    }
  }
  context.set_output(0, y);
}

const OperatorFamily kFamily{
    {"MoE", infer_like_input, run_mixture_of_experts, Role::kFloatOnly, Precision::kFloat,
     kMicrosoftDomain},
};

}  // namespace
}  // namespace onnxquant
