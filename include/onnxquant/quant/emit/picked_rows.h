// Internal header: not installed, and free to change.
#pragma once

#include <cstdint>

#include "onnxquant/quant/plan/plan.h"

namespace onnxquant {

/// Where only the first or last row of a tensor is read, as a classifier reads one token, the nodes
/// before it compute only that row. Returns how many quantized layers that spares work, and changes
/// nothing if there are none.
int64_t compute_only_picked_rows(Model& model, Plan& plan);

}  // namespace onnxquant
