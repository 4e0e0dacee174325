#include "entropy.h"

#include <algorithm>
#include <cmath>

namespace onnxquant {
namespace {

constexpr int kCells = 2048;
/// Finer candidates than this would be finer than the histogram.
constexpr int kCellsPerCandidate = 8;
/// The divergence alone would gladly clip everything onto one cell, which quantizes perfectly.
constexpr double kMostClipped = 0.01;

/// The magnitudes in equal cells over [0, top]. Zeros are left out: every range holds them exactly,
/// and a ReLU's spike of them would pull the threshold towards 0.
std::vector<double> magnitude_cells(std::span<const Bin> bins, double top) {
  std::vector<double> cells(kCells);
  for (const Bin& bin : bins) {
    const double a = std::abs(bin.low) / top * kCells;
    const double b = std::abs(bin.high) / top * kCells;
    const auto [low, high] = std::minmax(a, b);
    if (high == 0) continue;
    const int first = std::min(static_cast<int>(low), kCells - 1);
    if (low == high) cells[first] += bin.count;
    for (int cell = first; low < high && cell < high && cell < kCells; ++cell) {
      const double overlap = std::min<double>(high, cell + 1) - std::max<double>(low, cell);
      cells[cell] += bin.count * overlap / (high - low);
    }
  }
  return cells;
}

double x_log_x(double x) { return x > 0 ? x * std::log(x) : 0; }

/// P is the first cells, with all that lies beyond them added to the last. Q is the same cells
/// without that, pooled into groups, each spread evenly over those of its cells that P occupies.
class Divergence {
 public:
  explicit Divergence(std::vector<double> cells) : cells_(std::move(cells)) {
    for (const double count : cells_) {
      mass_.push_back(mass_.back() + count);
      occupied_.push_back(occupied_.back() + (count > 0));
      entropy_.push_back(entropy_.back() + x_log_x(count));
    }
  }

  double clipped_share(int kept) const { return 1 - mass_[kept] / mass_.back(); }

  /// KL(P || Q), from running sums in one step for each group.
  double of(int kept, int groups) const {
    const double total = mass_.back();
    const double beyond = total - mass_[kept];
    double sum = entropy_[kept - 1] + x_log_x(cells_[kept - 1] + beyond);
    for (int group = 0; group < groups; ++group) {
      const int begin = group * kept / groups;
      const int end = (group + 1) * kept / groups;
      const double q = mass_[end] - mass_[begin];
      const double p = q + (end == kept ? beyond : 0);
      if (p <= 0) continue;
      if (q <= 0) return INFINITY;
      const bool gains_a_cell = end == kept && beyond > 0 && cells_[kept - 1] == 0;
      sum -= p * std::log(q / (occupied_[end] - occupied_[begin] + gains_a_cell));
    }
    return sum / total + std::log(mass_[kept] / total);
  }

 private:
  std::vector<double> cells_;
  std::vector<double> mass_{0};
  std::vector<int> occupied_{0};
  std::vector<double> entropy_{0};
};

}  // namespace

Range entropy_range(std::span<const Bin> bins, Range whole, const Levels& levels) {
  const double top = std::max(-whole.min, whole.max);
  const Divergence divergence(magnitude_cells(bins, top));
  Range best = whole;
  double least = INFINITY;
  for (int kept = kCells; kept > 0 && divergence.clipped_share(kept) <= kMostClipped;
       kept -= kCellsPerCandidate) {
    const auto threshold = static_cast<float>(top * kept / kCells);
    const Range range{std::max(whole.min, -threshold), std::min(whole.max, threshold)};
    // The steps between 0 and the threshold.
    const double steps = (levels.levels - 1.0) * threshold / (double{range.max} - range.min);
    if (!(steps >= 1 && steps <= kept)) break;
    const double value = divergence.of(kept, static_cast<int>(steps));
    if (value < least) {
      least = value;
      best = range;
    }
  }
  return best;
}

}  // namespace onnxquant
