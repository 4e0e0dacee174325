// Chooses which units run as integer: those that together save the most time and size for the harm.
#pragma once

#include <optional>
#include <vector>

#include "units.h"

namespace onnxquant {

struct Region {
  /// For each unit.
  std::vector<bool> is_integer;
  /// For each unit that is not: whether it finds its input's range on each run instead.
  std::vector<bool> is_dynamic;
  /// For each unit: whether it would be integer if it did no harm.
  std::vector<bool> would_gain;
  /// The least over the target's CPUs.
  std::optional<double> predicted_speedup;
};

Region choose_region(const std::vector<Unit>& units, const PlacementContext& given);

}  // namespace onnxquant
