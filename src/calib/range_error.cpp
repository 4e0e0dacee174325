#include <algorithm>
#include <cmath>

#include "onnxquant/calib/range_methods.h"

namespace onnxquant {
namespace {

/// The mean of x^2 for x spread evenly between a and b.
double mean_square_between(double a, double b) { return (a * a + a * b + b * b) / 3; }

/// The mean of (x - round(x))^2 for x spread evenly over [low, high].
double mean_square_rounding(double low, double high) {
  const double first = std::rint(low);
  const double last = std::rint(high);
  const double a = low - first;
  const double b = high - last;
  if (first == last) return mean_square_between(a, b);
  return ((last - first) / 12 + (b * b * b - a * a * a) / 3) / (high - low);
}

/// The values that a range's levels stand for, once zero is made one of them.
struct Lattice {
  Lattice(Range range, const Levels& levels) {
    const double min = std::min(range.min, 0.0F);
    const double max = std::max(range.max, 0.0F);
    if (min == max) return;
    if (levels.symmetric) {
      const int steps = (levels.levels - 1) / 2;
      highest = std::max(-min, max);
      lowest = -highest;
      step = highest / steps;
    } else {
      step = (max - min) / (levels.levels - 1);
      lowest = std::rint(min / step) * step;
      highest = lowest + (levels.levels - 1) * step;
    }
  }

  double step = 1;
  double lowest = 0;
  double highest = 0;
};

}  // namespace

RangeError expected_error(std::span<const Bin> bins, Range range, const Levels& levels) {
  const Lattice lattice(range, levels);
  const double per_step = 1 / lattice.step;
  RangeError error;
  double total = 0;
  for (const Bin& bin : bins) {
    total += bin.count;
    const double low = std::clamp<double>(bin.low, lattice.lowest, lattice.highest);
    const double high = std::clamp<double>(bin.high, lattice.lowest, lattice.highest);
    if (low == bin.low && high == bin.high) {
      error.rounding += bin.count * mean_square_rounding(low * per_step, high * per_step);
    } else if (low == high) {
      error.clipping += bin.count * mean_square_between(bin.low - low, bin.high - low);
    } else {
      const double density = bin.count / (double{bin.high} - bin.low);
      const double below = low - bin.low;
      const double above = bin.high - high;
      error.clipping += density * (below * below * below + above * above * above) / 3;
      error.rounding +=
          density * (high - low) * mean_square_rounding(low * per_step, high * per_step);
    }
  }
  if (total == 0) return {};
  return {error.rounding * lattice.step * lattice.step / total, error.clipping / total};
}

double mean_square(std::span<const Bin> bins) {
  double sum = 0;
  double total = 0;
  for (const Bin& bin : bins) {
    sum += bin.count * mean_square_between(bin.low, bin.high);
    total += bin.count;
  }
  return total == 0 ? 0 : sum / total;
}

}  // namespace onnxquant
