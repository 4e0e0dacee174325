// Activation functions of one element.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "core/elementwise.h"
#include "core/numbers.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

using compute::Binary;
using compute::Unary;
using Floats = std::span<const float>;

bool is_float(const KernelContext& context) { return context.input(0).type() == DataType::kFloat; }

float alpha_of(const KernelContext& context, float fallback) {
  return context.attributes().get_float("alpha", fallback);
}

template <class T>
T bound_of(const Tensor* bound, T fallback) {
  if (!bound) return fallback;
  require(bound->size() == 1, "a bound has the shape ", bound->shape(), ", but must be one number");
  return bound->cast(kDataTypeOf<T>).template data<T>()[0];
}

void clip(KernelContext& context, const Tensor* min, const Tensor* max) {
  dispatch_integers_and<float, double>(context.input(0).type(), [&]<class T>() {
    using Limits = std::numeric_limits<T>;
    const T low = bound_of<T>(min, Limits::has_infinity ? -Limits::infinity() : Limits::lowest());
    const T high = bound_of<T>(max, Limits::has_infinity ? Limits::infinity() : Limits::max());
    if constexpr (std::is_same_v<T, float>) {
      map_floats(context, [&](Floats x, float* y) { compute::clamp(x, {low, high}, y); });
    } else {
      map_elements<T>(context, [&](T x) { return std::min(std::max(x, low), high); });
    }
  });
}

void run_clip(KernelContext& context) {
  clip(context, context.optional_input(1), context.optional_input(2));
}

void run_relu(KernelContext& context) {
  const Tensor zero = Tensor::scalar(0.0F);
  clip(context, &zero, nullptr);
}

void run_leaky_relu(KernelContext& context) {
  const float alpha = alpha_of(context, 0.01F);
  if (!is_float(context)) {
    return map_elements<double>(context, [&](double x) { return x < 0 ? alpha * x : x; });
  }
  map_floats(context, [&](Floats x, float* y) {
    compute::combine(Binary::kPrelu, x.data(), 1, &alpha, 0, y, x.size());
  });
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

void run_sigmoid(KernelContext& context) { map_vectorized(context, Unary::kSigmoid, sigmoid); }

void run_hard_sigmoid(KernelContext& context) {
  const float alpha = alpha_of(context, 0.2F);
  const float beta = context.attributes().get_float("beta", 0.5F);
  if (!is_float(context)) {
    return map_elements<double>(context,
                                [&](double x) { return std::clamp(alpha * x + beta, 0.0, 1.0); });
  }
  map_floats(context, [&](Floats x, float* y) {
    compute::rescale(x, 0, alpha, beta, y);
    compute::clamp({y, x.size()}, {0, 1}, y);
  });
}

void run_hard_swish(KernelContext& context) {
  map_vectorized(context, Unary::kHardSwish,
                 [](double x) { return x * std::clamp(x / 6 + 0.5, 0.0, 1.0); });
}

void run_swish(KernelContext& context) {
  const float alpha = alpha_of(context, 1);
  if (!is_float(context)) {
    return map_elements<double>(context, [&](double x) { return x * sigmoid(alpha * x); });
  }
  map_floats(context, [&](Floats x, float* y) {
    std::vector<float> gates(x.size());
    compute::rescale(x, 0, alpha, 0, gates.data());
    compute::apply(Unary::kSigmoid, gates, gates.data());
    compute::combine(Binary::kMul, x.data(), 1, gates.data(), 1, y, x.size());
  });
}

void run_gelu(KernelContext& context) {
  using namespace std::numbers;
  const std::string approximate = context.attributes().get_string("approximate", "none");
  if (approximate == "none") {
    return map_vectorized(context, Unary::kGelu,
                          [](double x) { return x / 2 * (1 + std::erf(x / sqrt2)); });
  }
  require(approximate == "tanh", "approximate is ", quote(approximate),
          ", but must be none or tanh");
  map_vectorized(context, Unary::kGeluTanh, [](double x) {
    return x / 2 * (1 + std::tanh(sqrt2 * inv_sqrtpi * (x + 0.044715 * x * x * x)));
  });
}

template <class T>
T softplus(T x) {
  return std::max<T>(x, 0) + std::log1p(std::exp(-std::abs(x)));
}

void run_softplus(KernelContext& context) {
  map_elements<float, double>(context, [](auto x) { return softplus(x); });
}

void run_mish(KernelContext& context) {
  map_vectorized(context, Unary::kMish, [](double x) { return x * std::tanh(softplus(x)); });
}

void run_softsign(KernelContext& context) {
  map_elements<float, double>(context, [](auto x) { return x / (1 + std::abs(x)); });
}

/// gain * x above zero, and gain * alpha * (exp(x / width) - 1) below.
void run_exponential_unit(KernelContext& context, float gain, float alpha, float width) {
  map_elements<float, double>(
      context, [&](auto x) { return gain * (x > 0 ? x : alpha * std::expm1(x / width)); });
}

void run_elu(KernelContext& context) { run_exponential_unit(context, 1, alpha_of(context, 1), 1); }

void run_celu(KernelContext& context) {
  run_exponential_unit(context, 1, alpha_of(context, 1), alpha_of(context, 1));
}

void run_selu(KernelContext& context) {
  run_exponential_unit(context, context.attributes().get_float("gamma", 1.05070102F),
                       alpha_of(context, 1.67326319F), 1);
}

void run_thresholded_relu(KernelContext& context) {
  const float alpha = alpha_of(context, 1);
  map_elements<float, double>(context, [&](auto x) { return x > alpha ? x : 0; });
}

void run_shrink(KernelContext& context) {
  const float bias = context.attributes().get_float("bias", 0);
  const float limit = context.attributes().get_float("lambd", 0.5F);
  const Tensor& input = context.input(0);
  Tensor y = input.cast(DataType::kDouble).clone();
  for (double& x : y.mutable_values<double>()) x = x < -limit ? x + bias : x > limit ? x - bias : 0;
  context.set_output(0, y.cast(input.type()));
}

const OperatorFamily kActivations = {
    {"Relu", infer_like_input, run_relu, Role::kClamps},
    {"Clip", infer_like_input, run_clip, Role::kClamps},
    {"LeakyRelu", infer_like_input, run_leaky_relu, Role::kActivates},
    {"Sigmoid", infer_like_input, run_sigmoid, Role::kActivates},
    {"HardSigmoid", infer_like_input, run_hard_sigmoid, Role::kActivates},
    {"HardSwish", infer_like_input, run_hard_swish, Role::kActivates},
    {"Swish", infer_like_input, run_swish, Role::kActivates},
    {"Gelu", infer_like_input, run_gelu, Role::kActivates},
    {"Mish", infer_like_input, run_mish, Role::kActivates},
    {"Softplus", infer_like_input, run_softplus, Role::kActivates},
    {"Softsign", infer_like_input, run_softsign, Role::kActivates},
    {"Elu", infer_like_input, run_elu, Role::kActivates},
    {"Celu", infer_like_input, run_celu, Role::kActivates},
    {"Selu", infer_like_input, run_selu, Role::kActivates},
    {"ThresholdedRelu", infer_like_input, run_thresholded_relu},
    {"Shrink", infer_like_input, run_shrink},
};

}  // namespace
}  // namespace onnxquant
