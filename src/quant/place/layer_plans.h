// The settings of one layer, which static and dynamic placement share.
#pragma once

#include "onnxquant/quant/layer.h"
#include "onnxquant/quant/plan.h"
#include "onnxquant/quant/selection.h"

namespace onnxquant {

/// A plan with its types set and nothing placed.
Plan empty_plan(const Target& target, const QuantOptions& options);

LayerPlan plan_layer(const Layer& layer, LayerMode mode, Rewrite rewrite, const Plan& plan,
                     const QuantOptions& options, const NodeSettings& settings);

/// Whether a layer that computes in float has enough weights for storing them as integers to
/// matter.
bool is_worth_storing(const Layer& layer, const QuantOptions& options);

}  // namespace onnxquant
