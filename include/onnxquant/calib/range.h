// Internal header: not installed, and free to change.
#pragma once

namespace onnxquant {

struct Range {
  float min = 0;
  float max = 0;
};

enum class Method { kAuto, kMinMax, kEntropy, kPercentile, kMse };

struct RangeOptions {
  Method method = Method::kAuto;
  /// For kPercentile.
  double percentile = 99.999;
};

}  // namespace onnxquant
