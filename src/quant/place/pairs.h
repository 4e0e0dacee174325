// Puts a pair on each tensor that an integer unit reads or writes, and says which share a grid.
#pragma once

#include <vector>

#include "units.h"

namespace onnxquant {

struct PlacedPairs {
  /// By value id: an index into Plan::pairs, or -1.
  std::vector<int> pair_of;
  /// For each unit: whether it is a residual Add that fuses into a convolution.
  std::vector<bool> is_fused_add;
};

/// Fills in the plan's pairs and grids. `is_integer` has an entry for each unit.
PlacedPairs place_pairs(Plan& plan, const std::vector<Unit>& units,
                        const std::vector<bool>& is_integer, const Circumstances& circumstances);

}  // namespace onnxquant
