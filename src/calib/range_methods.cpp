#include "onnxquant/calib/range_methods.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

#include "entropy.h"

namespace onnxquant {
namespace {

Range fitted(Range range, const Levels& levels) {
  const float min = std::min(range.min, 0.0F);
  const float max = std::max(range.max, 0.0F);
  const float top = std::max(-min, max);
  return levels.symmetric ? Range{-top, top} : Range{min, max};
}

/// How many values lie above a threshold.
double count_above(std::span<const Bin> bins, double threshold) {
  double count = 0;
  for (const Bin& bin : std::views::reverse(bins)) {
    if (bin.high <= threshold) break;
    const double width = double{bin.high} - bin.low;
    count += bin.count * (bin.low >= threshold ? 1 : (bin.high - threshold) / width);
  }
  return count;
}

/// The least threshold of [0, top] that `is_enough` accepts. Positive floats are ordered as their
/// bits are, so bisecting those finds it whatever its magnitude.
template <class Predicate>
float least_threshold(float top, const Predicate& is_enough) {
  const auto candidates = std::views::iota(uint32_t{0}, std::bit_cast<uint32_t>(std::abs(top)));
  const auto found = std::ranges::partition_point(
      candidates, [&](uint32_t bits) { return !is_enough(std::bit_cast<float>(bits)); });
  return std::bit_cast<float>(static_cast<uint32_t>(found - candidates.begin()));
}

Range percentile_range(std::span<const Bin> bins, Range whole, const Levels& levels,
                       double percentile) {
  std::vector<Bin> mirrored;
  for (const Bin& bin : std::views::reverse(bins)) {
    mirrored.push_back({-bin.high, -bin.low, bin.count});
  }
  const double allowed = count_above(bins, -INFINITY) * (100 - percentile) / 100;
  if (levels.symmetric) {
    const float top = least_threshold(whole.max, [&](float threshold) {
      return count_above(bins, threshold) + count_above(mirrored, threshold) <= allowed;
    });
    return {-top, top};
  }
  return {-least_threshold(whole.min, [&](float t) { return count_above(mirrored, t) <= allowed; }),
          least_threshold(whole.max, [&](float t) { return count_above(bins, t) <= allowed; })};
}

/// Moves one end of the range at a time to where the expected error is least.
class ErrorSearch {
 public:
  ErrorSearch(std::span<const Bin> bins, Range whole, const Levels& levels)
      : bins_(bins), whole_(whole), levels_(levels), best_(whole) {
    least_ = expected_error(bins, whole, levels).total();
  }

  Range find() {
    const int rounds = levels_.symmetric || whole_.min == 0 || whole_.max == 0 ? 1 : 2;
    for (int round = 0; round < rounds; ++round) {
      search(&Range::max);
      if (!levels_.symmetric) search(&Range::min);
    }
    return best_;
  }

 private:
  static constexpr double kCoarseOctaves = 0.25;
  static constexpr int kCoarseSteps = 48;
  static constexpr int kRefinements = 4;

  void search(float Range::* end) {
    if (whole_.*end == 0) return;
    for (int step = 0; step < kCoarseSteps; ++step) {
      // Clipping only grows from here on.
      if (attempt(end, whole_.*end * std::exp2(-step * kCoarseOctaves)).clipping > least_) break;
    }
    for (int refinement = 1; refinement <= kRefinements; ++refinement) {
      const double factor = std::exp2(kCoarseOctaves / (1 << refinement));
      const double center = best_.*end;
      attempt(end, center / factor);
      if (std::abs(center * factor) <= std::abs(whole_.*end)) attempt(end, center * factor);
    }
  }

  RangeError attempt(float Range::* end, double position) {
    Range range = best_;
    range.*end = static_cast<float>(position);
    if (levels_.symmetric) range.min = -range.max;
    const RangeError error = expected_error(bins_, range, levels_);
    if (error.total() < least_) {
      least_ = error.total();
      best_ = range;
    }
    return error;
  }

  std::span<const Bin> bins_;
  Range whole_;
  Levels levels_;
  Range best_;
  double least_ = 0;
};

}  // namespace

Range choose_range(const TensorStatistics& statistics, const RangeOptions& options,
                   const Levels& levels) {
  const Range whole = fitted(statistics.range(), levels);
  if (whole.min == whole.max) return {};
  Range range = whole;
  if (options.method == Method::kPercentile) {
    range = percentile_range(statistics.bins(), whole, levels, options.percentile);
  } else if (options.method == Method::kEntropy) {
    range = entropy_range(statistics.bins(), whole, levels);
  } else if (options.method == Method::kMse) {
    range = ErrorSearch(statistics.bins(), whole, levels).find();
  }
  // A tensor that is nearly all zeros would otherwise lose its few values.
  return range.min == range.max ? whole : range;
}

}  // namespace onnxquant
