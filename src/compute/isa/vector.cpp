// The element-wise loops and reductions of vector.h. A last, partial packet goes through the same
// arithmetic as the others, so an element's result does not depend on where it lies.
#include <algorithm>
#include <cmath>

#define HWY_TARGET_INCLUDE "isa/vector.cpp"
#include <hwy/foreach_target.h>

#include "functions.h"

HWY_BEFORE_NAMESPACE();
namespace onnxquant::compute::HWY_NAMESPACE {
namespace {

using Floats = std::span<const float>;

/// Calls body(index, lanes) for each packet of [0, count).
template <class Body>
HWY_INLINE void for_each_packet(int64_t count, Body body) {
  int64_t index = 0;
  for (; index + kLanes <= count; index += kLanes)
    body(index, std::integral_constant<int, kLanes>());
  if (index < count) body(index, count - index);
}

template <class Function>
HWY_FLATTEN void map(Floats x, float* y, Function function) {
  for_each_packet(x.size(), [=](int64_t i, auto lanes) HWY_ATTR {
    store_first(y + i, function(load_first(x.data() + i, lanes)), lanes);
  });
}

template <Packet (*function)(Packet)>
void map(Floats x, float* y) {
  map(x, y, [](Packet v) HWY_ATTR { return function(v); });
}

/// x in the first lanes, and `filler` in the others.
HWY_INLINE Packet fill_after(Packet x, int64_t lanes, float filler) {
  return lanes == kLanes ? x : hn::IfThenElse(hn::FirstN(kTag, lanes), x, splat(filler));
}

void clamp_all(Floats x, Clamp limits, float* y) {
  map(x, y, [=](Packet v) HWY_ATTR { return clamped(v, limits); });
}

size_t copy_outliers(Floats x, Clamp limits, float* y) {
  size_t count = 0;
  for_each_packet(x.size(), [&](int64_t i, auto lanes) HWY_ATTR {
    const Packet values = load_first(&x[i], lanes);
    if (hn::AllFalse(kTag, hn::Or(values<splat(limits.low), values> splat(limits.high)))) return;
    for (const float value : x.subspan(i, lanes)) {
      y[count] = value;
      count += value < limits.low || value > limits.high;
    }
  });
  return count;
}

void apply_unary(Unary function, Floats x, float* y) {
  switch (function) {
    case Unary::kExp:
      return map<exp>(x, y);
    case Unary::kLog:
      return map<log>(x, y);
    case Unary::kSqrt:
      return map<sqrt>(x, y);
    case Unary::kTanh:
      return map<tanh>(x, y);
    case Unary::kSigmoid:
      return map<sigmoid>(x, y);
    case Unary::kErf:
      return map<erf>(x, y);
    case Unary::kGelu:
      return map<gelu>(x, y);
    case Unary::kGeluTanh:
      return map<gelu_by_tanh>(x, y);
    case Unary::kMish:
      return map<mish>(x, y);
    case Unary::kHardSwish:
      return map<hard_swish>(x, y);
  }
}

void combine_binary(Binary function, const float* a, int64_t a_step, const float* b, int64_t b_step,
                    float* y, int64_t count) {
  if (count == 0) return;
  const auto run = [=](auto operation) HWY_ATTR {
    const Packet first_a = splat(*a);
    const Packet first_b = splat(*b);
    for_each_packet(count, [=](int64_t i, auto lanes) HWY_ATTR {
      const Packet left = a_step == 0 ? first_a : load_first(a + i, lanes);
      const Packet right = b_step == 0 ? first_b : load_first(b + i, lanes);
      store_first(y + i, operation(left, right), lanes);
    });
  };
  switch (function) {
    case Binary::kAdd:
      return run([](Packet u, Packet v) HWY_ATTR { return u + v; });
    case Binary::kSub:
      return run([](Packet u, Packet v) HWY_ATTR { return u - v; });
    case Binary::kMul:
      return run([](Packet u, Packet v) HWY_ATTR { return u * v; });
    case Binary::kDiv:
      return run([](Packet u, Packet v) HWY_ATTR { return u / v; });
    case Binary::kMin:
      return run([](Packet u, Packet v)
                     HWY_ATTR { return hn::IfThenElse(hn::IsNaN(v), v, lesser(u, v)); });
    case Binary::kMax:
      return run([](Packet u, Packet v)
                     HWY_ATTR { return hn::IfThenElse(hn::IsNaN(v), v, greater(u, v)); });
    case Binary::kPrelu:
      return run([](Packet u, Packet v)
                     HWY_ATTR { return hn::IfThenElse(u < splat(0), u * v, u); });
  }
}

void rescale_all(Floats x, float center, float scale, float shift, float* y) {
  map(x, y,
      [=](Packet v) HWY_ATTR { return hn::MulAdd(v - splat(center), splat(scale), splat(shift)); });
}

HWY_FLATTEN void softmax_row(Floats x, float* y) {
  Packet peaks = splat(-kInfinity);
  for_each_packet(x.size(), [&](int64_t i, auto lanes) HWY_ATTR {
    peaks = hn::Max(peaks, fill_after(load_first(&x[i], lanes), lanes, -kInfinity));
  });
  const float peak = hn::ReduceMax(kTag, peaks);
  Packet totals = splat(0);
  for_each_packet(x.size(), [&](int64_t i, auto lanes) HWY_ATTR {
    const Packet powers = exp(fill_after(load_first(&x[i], lanes) - splat(peak), lanes, 0));
    store_first(y + i, powers, lanes);
    totals += fill_after(powers, lanes, 0);
  });
  const float scale = 1 / hn::ReduceSum(kTag, totals);
  map({y, x.size()}, y, [=](Packet v) HWY_ATTR { return v * splat(scale); });
}

/// q - zero_point.
HWY_INLINE Packet steps_on_grid(Packet x, Grid grid) {
  // Floats of this size have no bits below the point.
  const Packet rounder = splat(0x1.8p23F);
  const Packet steps = greater(splat(grid.low - grid.zero_point), x / splat(grid.scale));
  return hn::Min(steps, splat(grid.high - grid.zero_point)) + rounder - rounder;
}

void fake_quantize_all(Floats x, Grid grid, float* y) {
  map(x, y, [=](Packet v) HWY_ATTR { return steps_on_grid(v, grid) * splat(grid.scale); });
}

HWY_FLATTEN void quantize_bytes(Floats x, Grid grid, uint8_t* q) {
  for_each_packet(x.size(), [=](int64_t i, auto lanes) HWY_ATTR {
    const Packet levels = steps_on_grid(load_first(&x[i], lanes), grid) + splat(grid.zero_point);
    const hn::Rebind<uint8_t, hn::DFromV<Packet>> byte_tag;
    const auto words = hn::BitCast(hn::ScalableTag<uint32_t>(), hn::NearestInt(levels));
    const auto bytes = hn::TruncateTo(byte_tag, words);
    lanes == kLanes ? hn::StoreU(bytes, byte_tag, q + i)
                    : hn::StoreN(bytes, byte_tag, q + i, lanes);
  });
}

void dequantize_bytes(std::span<const uint8_t> q, uint8_t flip, float scale, int32_t zero_point,
                      float* y) {
  for (size_t i = 0; i < q.size(); ++i) y[i] = ((q[i] ^ flip) - zero_point) * scale;
}

/// So few values that adding them in float loses little.
constexpr int64_t kStretch = 64 * kLanes;

/// The sum of a[i], or of (a[i] - center) squared.
template <bool kSquares>
HWY_FLATTEN double add_terms(Floats a, float center) {
  const auto term = [](auto u, auto middle)
                        HWY_ATTR { return kSquares ? (u - middle) * (u - middle) : u; };
  const int64_t size = a.size();
  double total = 0;
  for (int64_t begin = 0; begin < size; begin += kStretch) {
    const int64_t end = std::min(size, begin + kStretch);
    Four sums = {splat(0), splat(0), splat(0), splat(0)};
    int64_t i = begin;
    for (; i + 4 * kLanes <= end; i += 4 * kLanes) {
      for (int p = 0; p < 4; ++p) sums[p] += term(load(&a[i + p * kLanes]), splat(center));
    }
    for_each_packet(end - i, [&](int64_t j, auto lanes) HWY_ATTR {
      const Packet terms = term(load_first(&a[i + j], lanes), splat(center));
      sums[0] += fill_after(terms, lanes, 0);
    });
    const float stretch = hn::ReduceSum(kTag, (sums[0] + sums[1]) + (sums[2] + sums[3]));
    if (std::isfinite(stretch)) [[likely]] {
      total += stretch;
    } else {
      for (i = begin; i < end; ++i) total += term(double{a[i]}, double{center});
    }
  }
  return total;
}

void summarize_one_by_one(Floats x, Summary& summary) {
  for (const float value : x) {
    if (!std::isfinite(value)) {
      ++summary.non_finite;
      continue;
    }
    summary.min = std::min(summary.min, value);
    summary.max = std::max(summary.max, value);
    summary.sum += value;
    summary.zeros += value == 0;
  }
}

HWY_FLATTEN Summary summarize_all(Floats x) {
  Summary summary;
  for (size_t begin = 0; begin < x.size(); begin += kStretch) {
    const Floats stretch = x.subspan(begin, std::min<size_t>(kStretch, x.size() - begin));
    Packet lows = splat(summary.min);
    Packet highs = splat(summary.max);
    Packet sums = splat(0);
    Packet zeros = splat(0);
    for_each_packet(stretch.size(), [&](int64_t i, auto lanes) HWY_ATTR {
      const Packet values = load_first(&stretch[i], lanes);
      lows = hn::Min(lows, fill_after(values, lanes, kInfinity));
      highs = hn::Max(highs, fill_after(values, lanes, -kInfinity));
      sums += values;
      zeros += hn::IfThenElseZero(fill_after(values, lanes, 1) == splat(0), splat(1));
    });
    // Any value that is not finite shows in the sum.
    const float total = hn::ReduceSum(kTag, sums);
    if (!std::isfinite(total)) [[unlikely]] {
      summarize_one_by_one(stretch, summary);
      continue;
    }
    summary.min = hn::ReduceMin(kTag, lows);
    summary.max = hn::ReduceMax(kTag, highs);
    summary.sum += total;
    summary.zeros += static_cast<int64_t>(hn::ReduceSum(kTag, zeros));
  }
  return summary;
}

}  // namespace

void add_vector_kernels(Kernels& table) {
  table.clamp = clamp_all;
  table.copy_outside = copy_outliers;
  table.apply = apply_unary;
  table.combine = combine_binary;
  table.rescale = rescale_all;
  table.softmax = softmax_row;
  table.fake_quantize = fake_quantize_all;
  table.quantize = quantize_bytes;
  table.dequantize = dequantize_bytes;
  table.summarize = summarize_all;
  table.sum = [](Floats x) { return add_terms<false>(x, 0); };
  table.sum_of_squares = add_terms<true>;
}

}  // namespace onnxquant::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
