// Internal header: not installed, and free to change.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

namespace onnxquant {

/// The terms in which an output is compared with the float model's.
enum class Metric { kClass, kToken, kBoxes, kMask, kCosine, kSqnr };

/// Levels are agreements with the float model, in percent.
struct MetricPolicy {
  /// For --metric and the JSON report.
  std::string_view name;
  /// What agrees, for people.
  std::string_view phrase;
  /// What repair aims for.
  double goal;
  /// Below this the verdict is poor. It lies between 90, where users are hurt, and 98, where they
  /// are not, and leaves room on both sides for the error of an estimate.
  double least_good;
};

/// In the order of Metric. Boxes have more room, since a score that drifts across a threshold
/// counts against them and costs a ranking nothing. A cosine has less: 0.96 is already 11 dB.
constexpr auto kPolicy = std::to_array<MetricPolicy>({
    {"class", "same class", 97, 94},
    {"token", "same token", 97, 94},
    {"boxes", "matched boxes", 96.5, 91},
    {"mask", "mask overlap", 97, 94},
    {"cosine", "cosine", 99, 96},
    {"sqnr", "close values", 99, 95},
});

constexpr const MetricPolicy& policy_of(Metric metric) {
  return kPolicy[static_cast<size_t>(metric)];
}

/// An agreement that may well be poor, with a standard error above this, is too unsure to be good.
constexpr double kMostUncertainty = 3;

/// The user's word on what an output is.
struct MetricChoice {
  /// Empty means every output.
  std::string output;
  Metric metric = Metric::kSqnr;
};

}  // namespace onnxquant
