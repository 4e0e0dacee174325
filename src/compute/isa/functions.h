// Elementary functions and activations on packets. Highway has most, but only for finite arguments
// within a range. These take every float, as the standard library's do.
#if defined(ONNXQUANT_FUNCTIONS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXQUANT_FUNCTIONS_H
#undef ONNXQUANT_FUNCTIONS_H
#else
#define ONNXQUANT_FUNCTIONS_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include <cmath>
#include <numbers>

#include "packet.h"

HWY_BEFORE_NAMESPACE();
namespace onnxquant::compute::HWY_NAMESPACE {

inline Packet exp(Packet x) {
  // Past the greatest float, but within Highway's range.
  constexpr float kOverflow = 100;
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(kTag, hn::Min(x, splat(kOverflow))));
}

inline Packet log(Packet x) {
  const Packet edge = hn::IfThenElse(x == splat(0), splat(-kInfinity), splat(NAN));
  const Packet positive = hn::IfThenElse(x == splat(kInfinity), x, hn::Log(kTag, x));
  return hn::IfThenElse(x > splat(0), positive, edge);
}

inline Packet sqrt(Packet x) { return hn::Sqrt(x); }

inline Packet tanh(Packet x) { return hn::Tanh(kTag, x); }

/// Horner's rule, from the highest power down.
template <class... Rest>
HWY_INLINE Packet polynomial(Packet x, float first, Rest... rest) {
  Packet sum = splat(first);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

/// Highway has none. This is x * P(x^2) / Q(x^2), a minimax fit on [0, 4] by Lawson's iteration,
/// whose relative error in float is under 4e-7. Past 4, erf rounds to 1.
inline Packet erf(Packet x) {
  const Packet square = x * x;
  const Packet p = polynomial(square, 1.9867832e-6F, 2.8456637e-4F, 3.8833548e-3F, 0.053101778F,
                              0.19354528F, 1.1283791F);
  const Packet q =
      polynomial(square, 3.742021e-5F, 1.1855742e-3F, 0.015207272F, 0.1153501F, 0.5048576F, 1.0F);
  // GELU reads the distance from 1, which that fit blurs. This one is of its eighth root.
  Packet rest = polynomial(hn::Abs(x), -0.00363674085F, 0.0467405729F, -0.174289078F,
                           -0.0298010465F, 0.952419281F);
  for (int i = 0; i < 3; ++i) rest = rest * rest;
  const Packet size =
      hn::IfThenElse(square > splat(2.25F * 2.25F), splat(1) - rest, hn::Abs(x) * p / q);
  return hn::CopySignToAbs(hn::IfThenElse(square > splat(16), splat(1), size), x);
}

inline Packet sigmoid(Packet x) { return splat(1) / (splat(1) + exp(hn::Neg(x))); }

inline Packet gelu(Packet x) {
  return splat(0.5F) * x * (splat(1) + erf(x * splat(1 / std::numbers::sqrt2_v<float>)));
}

/// (1 + tanh(u)) / 2 is sigmoid(2 * u).
inline Packet gelu_by_tanh(Packet x) {
  constexpr float kFactor = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * sigmoid(x * polynomial(x * x, 0.044715F * kFactor, kFactor));
}

/// x * tanh(log(1 + exp(x))), with the tanh and the log cancelled out.
inline Packet mish(Packet x) {
  const Packet power = hn::Exp(kTag, hn::Min(x, splat(20)));
  const Packet ratio = power * (power + splat(2));
  return x * (ratio / (ratio + splat(2)));
}

inline Packet hard_swish(Packet x) {
  return x * clamped(x * splat(1.0F / 6) + splat(0.5F), {0, 1});
}

}  // namespace onnxquant::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
