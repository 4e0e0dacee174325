// Mathematical functions of one element.
#include <cmath>

#include "core/elementwise.h"
#include "core/numbers.h"

namespace onnxquant {
namespace {

using compute::Unary;

template <auto kFunction>
void run_real(KernelContext& context) {
  map_elements<float, double>(context, kFunction);
}

template <auto kFunction>
void run_numeric(KernelContext& context) {
  dispatch_integers_and<float, double>(context.input(0).type(),
                                       [&]<class T>() { map_elements<T>(context, kFunction); });
}

template <Unary kFunction, double (*kExact)(double)>
void run_vectorized(KernelContext& context) {
  map_vectorized(context, kFunction, kExact);
}

constexpr auto kNegative = [](auto x) { return -wrapping(x); };
constexpr auto kAbsolute = []<class T>(T x) {
  if constexpr (std::is_integral_v<T>) {
    return x < T{} ? -wrapping(x) : wrapping(x);
  } else {
    return std::abs(x);
  }
};
constexpr auto kSign = []<class T>(T x) {
  return x > T{} ? T{1} : x < T{} ? static_cast<T>(-1) : x;
};

void run_is_inf(KernelContext& context) {
  const bool positive = context.attributes().get_int("detect_positive", 1) != 0;
  const bool negative = context.attributes().get_int("detect_negative", 1) != 0;
  map_elements<float, double>(
      context, [&](auto x) { return std::isinf(x) && (x > 0 ? positive : negative); });
}

void infer_test(ShapeContext& context) {
  context.set_output(0, DataType::kBool, context.input(0).shape);
}

const OperatorFamily kMaths = {
    {"Abs", infer_like_input, run_numeric<kAbsolute>},
    {"Neg", infer_like_input, run_numeric<kNegative>},
    {"Sign", infer_like_input, run_numeric<kSign>},
    {"Exp", infer_like_input, run_vectorized<Unary::kExp, ::exp>},
    {"Log", infer_like_input, run_vectorized<Unary::kLog, ::log>},
    {"Expm1", infer_like_input, run_real<[](auto x) { return std::expm1(x); }>},
    {"Log1p", infer_like_input, run_real<[](auto x) { return std::log1p(x); }>},
    {"Sqrt", infer_like_input, run_vectorized<Unary::kSqrt, ::sqrt>},
    {"Erf", infer_like_input, run_vectorized<Unary::kErf, ::erf>},
    {"Tanh", infer_like_input, run_vectorized<Unary::kTanh, ::tanh>, Role::kActivates},
    {"Reciprocal", infer_like_input, run_real<[](auto x) { return 1 / x; }>},
    {"Floor", infer_like_input, run_real<[](auto x) { return std::floor(x); }>},
    {"Ceil", infer_like_input, run_real<[](auto x) { return std::ceil(x); }>},
    {"Round", infer_like_input, run_real<[](auto x) { return std::rint(x); }>},
    {"Sin", infer_like_input, run_real<[](auto x) { return std::sin(x); }>},
    {"Cos", infer_like_input, run_real<[](auto x) { return std::cos(x); }>},
    {"Tan", infer_like_input, run_real<[](auto x) { return std::tan(x); }>},
    {"Asin", infer_like_input, run_real<[](auto x) { return std::asin(x); }>},
    {"Acos", infer_like_input, run_real<[](auto x) { return std::acos(x); }>},
    {"Atan", infer_like_input, run_real<[](auto x) { return std::atan(x); }>},
    {"Sinh", infer_like_input, run_real<[](auto x) { return std::sinh(x); }>},
    {"Cosh", infer_like_input, run_real<[](auto x) { return std::cosh(x); }>},
    {"Asinh", infer_like_input, run_real<[](auto x) { return std::asinh(x); }>},
    {"Acosh", infer_like_input, run_real<[](auto x) { return std::acosh(x); }>},
    {"Atanh", infer_like_input, run_real<[](auto x) { return std::atanh(x); }>},
    {"IsNaN", infer_test, run_real<[](auto x) { return std::isnan(x); }>},
    {"IsInf", infer_test, run_is_inf},
};

}  // namespace
}  // namespace onnxquant
