#pragma once

#include <map>

#include "trial.h"

namespace onnxquant {

/// The noise that each rounding adds at a model's probes when all else is exact.
struct Harms {
  double total() const;

  /// Of the pair on a value.
  std::map<ValueId, double> tensors;
  /// Of a layer's weights.
  std::map<NodeId, double> weights;
};

/// Simulates ever smaller runs of roundings, the worst first, until `most_tests` are spent. The
/// members of a run that was not split share its harm evenly.
Harms measure_harms(const Trial& trial, const Plan& plan, int64_t most_tests);

}  // namespace onnxquant
