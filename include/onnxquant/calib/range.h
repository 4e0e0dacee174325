// Internal header: not installed, and free to change.
#pragma once

#include <algorithm>

namespace onnxquant {

struct Range {
  float min = 0;
  float max = 0;
};

/// The least range that holds both.
inline Range span_of(Range a, Range b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }

enum class Method { kAuto, kMinMax, kEntropy, kPercentile, kMse };

struct RangeOptions {
  Method method = Method::kAuto;
  /// For kPercentile.
  double percentile = 99.999;
};

}  // namespace onnxquant
