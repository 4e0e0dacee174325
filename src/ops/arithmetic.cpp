// Element-wise arithmetic on two or more tensors.
#include "onnxquant/ops/arithmetic.h"

#include <cmath>

#include "core/elementwise.h"
#include "core/numbers.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

using compute::Binary;

/// Dividing the lowest integer by -1 would trap.
template <class T>
bool needs_negation(T divisor) {
  require(divisor != 0, "an integer is divided by zero");
  return std::is_signed_v<T> && divisor == static_cast<T>(-1);
}

template <class T>
T quotient(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (needs_negation(b)) return static_cast<T>(0 - wrapping(a));
  }
  return a / b;
}

template <class T>
T remainder_of(T a, T b, bool has_sign_of_dividend) {
  T rest;
  if constexpr (std::is_integral_v<T>) {
    rest = needs_negation(b) ? 0 : a % b;
  } else {
    rest = std::fmod(a, b);
  }
  return has_sign_of_dividend || rest == 0 || (rest < T{}) == (b < T{}) ? rest : rest + b;
}

template <class T>
void combine_plainly(Binary function, const Tensor& a, const Tensor& b, Tensor& y) {
  const auto run = [&](auto operation) { map_pairs<T>(a, b, y, operation); };
  switch (function) {
    case Binary::kAdd:
      return run([](T u, T v) { return wrapping(u) + wrapping(v); });
    case Binary::kSub:
      return run([](T u, T v) { return wrapping(u) - wrapping(v); });
    case Binary::kMul:
      return run([](T u, T v) { return wrapping(u) * wrapping(v); });
    case Binary::kDiv:
      return run([](T u, T v) { return quotient(u, v); });
    case Binary::kMin:
      return run([](T u, T v) { return v < u || std::isnan(v) ? v : u; });
    case Binary::kMax:
      return run([](T u, T v) { return v > u || std::isnan(v) ? v : u; });
    case Binary::kPrelu:
      return run([](T u, T v) { return u < T{} ? wrapping(u) * wrapping(v) : wrapping(u); });
  }
}

template <Binary kFunction>
void run_pair(KernelContext& context) {
  Tensor y = make_pair_output(context);
  combine_into(kFunction, context.input(0), context.input(1), y,
               y.type() == DataType::kFloat ? context.take_clamp() : std::nullopt);
}

void run_prelu(KernelContext& context) {
  const Shape& shape = context.input(0).shape();
  const Shape& slope = context.input(1).shape();
  require(broadcast_shape(shape, slope) == shape, "the slope has the shape ", slope,
          ", which does not broadcast to ", shape);
  run_pair<Binary::kPrelu>(context);
}

Tensor combine_inputs(KernelContext& context, Binary function) {
  Tensor total = context.input(0);
  for (size_t index = 1; index < context.input_count(); ++index) {
    total = combine(function, total, context.input(index));
  }
  return total;
}

template <Binary kFunction>
void run_variadic(KernelContext& context) {
  if (context.input_count() == 2) return run_pair<kFunction>(context);
  context.set_output(0, combine_inputs(context, kFunction));
}

void run_mean(KernelContext& context) {
  const Tensor total = combine_inputs(context, Binary::kAdd);
  const Tensor count = Tensor::scalar<int64_t>(context.input_count()).cast(total.type());
  context.set_output(0, combine(Binary::kDiv, total, count));
}

void run_mod(KernelContext& context) {
  const bool truncates = context.attributes().get_int("fmod", 0) != 0;
  Tensor y = make_pair_output(context);
  dispatch_integers_and<float, double>(y.type(), [&]<class T>() {
    map_pairs<T>(context.input(0), context.input(1), y,
                 [&](T a, T b) { return remainder_of(a, b, truncates); });
  });
}

int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t power = 1;
  uint64_t square = base;
  for (uint64_t bits = exponent; bits != 0; bits /= 2, square *= square) {
    if (bits % 2 != 0) power *= square;
  }
  return static_cast<int64_t>(power);
}

/// Both are of one type.
Tensor power(const Tensor& base, const Tensor& exponent) {
  const Shape shape = broadcast_shape(base.shape(), exponent.shape());
  // Normalization and Gelu, as exporters spell them out.
  if (exponent.size() == 1 && (exponent.to_double() == 2 || exponent.to_double() == 3)) {
    Tensor y = combine(Binary::kMul, base, base);
    if (exponent.to_double() == 3) combine_into(Binary::kMul, y, base, y);
    return y.reshaped(shape);
  }
  Tensor y = Tensor::uninitialized(base.type(), shape);
  if (y.type() == DataType::kInt64) {
    map_pairs<int64_t>(base, exponent, y, integer_power);
  } else {
    dispatch<float, double>(y.type(), [&]<class T>() {
      map_pairs<T>(base, exponent, y, [](T a, T b) { return std::pow(a, b); });
    });
  }
  return y;
}

void run_pow(KernelContext& context) {
  const Tensor& base = context.input(0);
  const Tensor& exponent = context.input(1);
  DataType type = DataType::kDouble;
  if (base.type() == DataType::kFloat || is_half(base.type())) type = DataType::kFloat;
  if (is_integer(base.type()) && is_integer(exponent.type())) type = DataType::kInt64;
  context.set_output(0, power(base.cast(type), exponent.cast(type)).cast(base.type()));
}

void infer_pow(ShapeContext& context) {
  context.set_output(0, context.input(0).element, common_shape(context));
}

const OperatorFamily kArithmetic = {
    {"Add", infer_broadcast, run_pair<Binary::kAdd>, Role::kCombines},
    {"Sub", infer_broadcast, run_pair<Binary::kSub>},
    {"Mul", infer_broadcast, run_pair<Binary::kMul>, Role::kCombines},
    {"Div", infer_broadcast, run_pair<Binary::kDiv>},
    {"Mod", infer_broadcast, run_mod},
    {"Pow", infer_pow, run_pow, Role::kFloatOnly, Precision::kAny},
    {"PRelu", infer_like_input, run_prelu},
    {"Sum", infer_broadcast, run_variadic<Binary::kAdd>},
    {"Mean", infer_broadcast, run_mean},
    {"Min", infer_broadcast, run_variadic<Binary::kMin>},
    {"Max", infer_broadcast, run_variadic<Binary::kMax>},
};

}  // namespace

void combine_into(Binary function, const Tensor& a, const Tensor& b, Tensor& y,
                  std::optional<compute::Clamp> clamp) {
  require_same_type(a, b);
  if (y.type() != DataType::kFloat) {
    return dispatch_integers_and<double>(y.type(),
                                         [&]<class T>() { combine_plainly<T>(function, a, b, y); });
  }
  for_each_broadcast_run(y.shape(), {&a, &b}, [&](const BroadcastRun& run) {
    // So few that they are still in the nearest cache when they are clamped.
    constexpr int64_t kAtOnce = 2048;
    for (int64_t i = 0; i < run.count; i += kAtOnce) {
      const std::span results(y.mutable_data<float>() + run.output + i,
                              std::min(kAtOnce, run.count - i));
      compute::combine(function, a.data<float>() + run.index(0, i), run.steps[0],
                       b.data<float>() + run.index(1, i), run.steps[1], results.data(),
                       results.size());
      if (clamp) compute::clamp(results, *clamp, results.data());
    }
  });
}

Tensor combine(Binary function, const Tensor& a, const Tensor& b) {
  Tensor y = Tensor::uninitialized(a.type(), broadcast_shape(a.shape(), b.shape()));
  combine_into(function, a, b, y);
  return y;
}

}  // namespace onnxquant
