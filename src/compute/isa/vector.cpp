// The loops of vector.h. A last, partial packet goes through the same arithmetic as the others, so
// an element's result does not depend on where it lies.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <unsupported/Eigen/SpecialFunctions>

#include "packet.h"

namespace onnxquant::compute {
namespace {

using Floats = std::span<const float>;

/// Calls body(index, lanes) for each packet of [0, count).
template <class Body>
[[gnu::always_inline]] inline void for_each_packet(int64_t count, Body body) {
  int64_t index = 0;
  for (; index + kLanes <= count; index += kLanes)
    body(index, std::integral_constant<int, kLanes>());
  if (index < count) body(index, count - index);
}

template <class Function>
[[gnu::flatten]] void map(Floats x, float* y, Function function) {
  for_each_packet(x.size(), [=](int64_t i, auto lanes) {
    store_first(y + i, function(load_first(x.data() + i, lanes)), lanes);
  });
}

/// x in the first lanes, and `filler` in the others.
Packet fill_after(Packet x, int64_t lanes, float filler) {
  return lanes == kLanes ? x : eigen::plset<Packet>(0) < splat(lanes) ? x : splat(filler);
}

void clamp_all(Floats x, Clamp limits, float* y) {
  map(x, y, [=](Packet v) { return clamped(v, limits); });
}

size_t copy_outliers(Floats x, Clamp limits, float* y) {
  size_t count = 0;
  for_each_packet(x.size(), [&](int64_t i, auto lanes) {
    const Packet values = load_first(&x[i], lanes);
    const Packet below = eigen::pcmp_lt(values, splat(limits.low));
    if (!eigen::predux_any(eigen::por(below, eigen::pcmp_lt(splat(limits.high), values)))) return;
    for (const float value : x.subspan(i, lanes)) {
      y[count] = value;
      count += value < limits.low || value > limits.high;
    }
  });
  return count;
}

Packet gelu(Packet x) {
  return 0.5F * x * (1.0F + eigen::perf<Packet>(x * (1 / std::numbers::sqrt2_v<float>)));
}

Packet gelu_by_tanh(Packet x) {
  constexpr float kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return 0.5F * x * (1.0F + eigen::ptanh<Packet>(kRootOfTwoOverPi * (x + 0.044715F * x * x * x)));
}

/// x * tanh(log(1 + exp(x))), with the tanh and the log cancelled out.
Packet mish(Packet x) {
  const Packet power = eigen::pexp(eigen::pmin(x, splat(20)));
  const Packet ratio = power * (power + 2.0F);
  return x * (ratio / (ratio + 2.0F));
}

void apply_unary(Unary function, Floats x, float* y) {
  switch (function) {
    case Unary::kExp:
      return map(x, y, [](Packet v) { return eigen::pexp(v); });
    case Unary::kLog:
      return map(x, y, [](Packet v) { return eigen::plog(v); });
    case Unary::kSqrt:
      return map(x, y, [](Packet v) { return eigen::psqrt(v); });
    case Unary::kTanh:
      return map(x, y, [](Packet v) { return eigen::ptanh(v); });
    case Unary::kSigmoid:
      return map(x, y, [](Packet v) { return 1.0F / (1.0F + eigen::pexp<Packet>(-v)); });
    case Unary::kErf:
      return map(x, y, [](Packet v) { return eigen::perf(v); });
    case Unary::kGelu:
      return map(x, y, [](Packet v) { return gelu(v); });
    case Unary::kGeluTanh:
      return map(x, y, [](Packet v) { return gelu_by_tanh(v); });
    case Unary::kMish:
      return map(x, y, [](Packet v) { return mish(v); });
    case Unary::kHardSwish:
      return map(x, y, [](Packet v) { return v * clamped(v * (1.0F / 6) + 0.5F, {0, 1}); });
  }
}

void combine_binary(Binary function, const float* a, int64_t a_step, const float* b, int64_t b_step,
                    float* y, int64_t count) {
  if (count == 0) return;
  const auto run = [=](auto operation) {
    const Packet first_a = splat(*a);
    const Packet first_b = splat(*b);
    for_each_packet(count, [=](int64_t i, auto lanes) {
      const Packet left = a_step == 0 ? first_a : load_first(a + i, lanes);
      const Packet right = b_step == 0 ? first_b : load_first(b + i, lanes);
      store_first(y + i, operation(left, right), lanes);
    });
  };
  switch (function) {
    case Binary::kAdd:
      return run([](Packet u, Packet v) { return u + v; });
    case Binary::kSub:
      return run([](Packet u, Packet v) { return u - v; });
    case Binary::kMul:
      return run([](Packet u, Packet v) { return u * v; });
    case Binary::kDiv:
      return run([](Packet u, Packet v) { return u / v; });
    case Binary::kMin:
      return run([](Packet u, Packet v) { return eigen::pmin<Eigen::PropagateNaN>(u, v); });
    case Binary::kMax:
      return run([](Packet u, Packet v) { return eigen::pmax<Eigen::PropagateNaN>(u, v); });
    case Binary::kPrelu:
      return run([](Packet u, Packet v) { return u < 0 ? u * v : u; });
  }
}

void rescale_all(Floats x, float center, float scale, float shift, float* y) {
  map(x, y, [=](Packet v) { return multiply_add(v - center, splat(scale), splat(shift)); });
}

[[gnu::flatten]] void softmax_row(Floats x, float* y) {
  Packet peaks = splat(-kInfinity);
  for_each_packet(x.size(), [&](int64_t i, auto lanes) {
    peaks = eigen::pmax(peaks, fill_after(load_first(&x[i], lanes), lanes, -kInfinity));
  });
  const float peak = eigen::predux_max(peaks);
  Packet totals{};
  for_each_packet(x.size(), [&](int64_t i, auto lanes) {
    const Packet powers = eigen::pexp(fill_after(load_first(&x[i], lanes) - peak, lanes, 0));
    store_first(y + i, powers, lanes);
    totals += fill_after(powers, lanes, 0);
  });
  const float scale = 1 / eigen::predux(totals);
  map({y, x.size()}, y, [=](Packet v) { return v * scale; });
}

/// q - zero_point, for a float or a packet.
template <class Values>
Values steps_on_grid(Values x, Grid grid) {
  // Floats of this size have no bits below the point.
  constexpr float kRounder = 0x1.8p23F;
  const Values low = Values{} + static_cast<float>(grid.low - grid.zero_point);
  const Values high = Values{} + static_cast<float>(grid.high - grid.zero_point);
  Values steps = x / grid.scale;
  steps = steps > low ? steps : low;
  steps = steps < high ? steps : high;
  return steps + kRounder - kRounder;
}

void fake_quantize_all(Floats x, Grid grid, float* y) {
  map(x, y, [=](Packet v) { return steps_on_grid(v, grid) * grid.scale; });
}

void quantize_bytes(Floats x, Grid grid, uint8_t* q) {
  for (size_t i = 0; i < x.size(); ++i) {
    q[i] = static_cast<int32_t>(steps_on_grid(x[i], grid)) + grid.zero_point;
  }
}

void dequantize_bytes(std::span<const uint8_t> q, uint8_t flip, float scale, int32_t zero_point,
                      float* y) {
  for (size_t i = 0; i < q.size(); ++i) y[i] = ((q[i] ^ flip) - zero_point) * scale;
}

/// So few values that adding them in float loses little.
constexpr int64_t kStretch = 64 * kLanes;

/// The sum of term(a[i]), which takes packets and doubles.
template <class Term>
[[gnu::flatten]] double add_terms(Floats a, Term term) {
  const int64_t size = a.size();
  double total = 0;
  for (int64_t begin = 0; begin < size; begin += kStretch) {
    const int64_t end = std::min(size, begin + kStretch);
    Packet sums[4] = {};
    int64_t i = begin;
    for (; i + 4 * kLanes <= end; i += 4 * kLanes) {
      for (int p = 0; p < 4; ++p) sums[p] += term(load(&a[i + p * kLanes]));
    }
    for_each_packet(end - i, [&](int64_t j, auto lanes) {
      const Packet terms = term(load_first(&a[i + j], lanes));
      sums[0] += fill_after(terms, lanes, 0);
    });
    const float stretch = eigen::predux<Packet>((sums[0] + sums[1]) + (sums[2] + sums[3]));
    if (std::isfinite(stretch)) [[likely]] {
      total += stretch;
    } else {
      for (i = begin; i < end; ++i) total += term(double{a[i]});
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

[[gnu::flatten]] Summary summarize_all(Floats x) {
  Summary summary;
  for (size_t begin = 0; begin < x.size(); begin += kStretch) {
    const Floats stretch = x.subspan(begin, std::min<size_t>(kStretch, x.size() - begin));
    Packet lows = splat(summary.min);
    Packet highs = splat(summary.max);
    Packet sums{};
    Packet zeros{};
    for_each_packet(stretch.size(), [&](int64_t i, auto lanes) {
      const Packet values = load_first(&stretch[i], lanes);
      lows = eigen::pmin(lows, fill_after(values, lanes, kInfinity));
      highs = eigen::pmax(highs, fill_after(values, lanes, -kInfinity));
      sums += values;
      zeros += fill_after(values, lanes, 1) == 0 ? splat(1) : splat(0);
    });
    // Any value that is not finite shows in the sum.
    const float total = eigen::predux(sums);
    if (!std::isfinite(total)) [[unlikely]] {
      summarize_one_by_one(stretch, summary);
      continue;
    }
    summary.min = eigen::predux_min(lows);
    summary.max = eigen::predux_max(highs);
    summary.sum += total;
    summary.zeros += static_cast<int64_t>(eigen::predux(zeros));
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
  table.sum = [](Floats x) { return add_terms(x, [](auto u) { return u; }); };
  table.sum_of_squares = [](Floats x, float center) {
    return add_terms(x, [=](auto u) { return (u - center) * (u - center); });
  };
}

}  // namespace onnxquant::compute
