#pragma once

#include "harm.h"

namespace onnxquant {

/// Wide ranges for the tensors after that share of the model's layers.
RangeChoices wide_after(const Model& model, double share);

/// Other ranges for the most harmful of a plan's pairs, where they do much less harm. It lowers
/// those harms to match.
FixedRanges search_ranges(const Planner& planner, Plan plan, NoiseMeter meter, Harms& harms);

}  // namespace onnxquant
