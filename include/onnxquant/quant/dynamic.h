// Internal header: not installed, and free to change.
#pragma once

#include "onnxquant/ir/model.h"
#include "onnxquant/quant/options.h"
#include "onnxquant/quant/plan.h"

namespace onnxquant {

/// A finished plan that needs no data: its layers find their input's range on each run, or only
/// store their weights as integers. Throws UsageError for a target that runs no such model.
Plan plan_dynamic(const Model& model, const Target& target, const QuantOptions& options);

}  // namespace onnxquant
