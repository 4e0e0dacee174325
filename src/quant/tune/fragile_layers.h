#pragma once

#include "onnxquant/quant/place/placement.h"

namespace onnxquant {

/// Unbearable harms for the layers whose results go into a logarithm. What they do to quiet inputs
/// has no bound, so a few samples cannot vouch for them.
Harms foresee_harms(const Model& model);

/// Those, and the same for layers whose weights show their inputs to be very uneven.
Harms guess_harms(const Model& model);

}  // namespace onnxquant
