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
bool is_worth_storing(const Tensor& weights, const QuantOptions& options);

/// Whether an LSTM, GRU or RNN has constant float weights.
bool has_recurrent_weights(const Node& node);

/// Gives the layers that read one constant the same settings, so that it is stored once. A table
/// that some node needs as floats stays float.
void share_weights(const Model& model, Plan& plan);

}  // namespace onnxquant
