// Internal header: not installed, and free to change.
#pragma once

#include <map>
#include <set>

#include "onnxquant/ir/model.h"
#include "onnxquant/quant/options.h"
#include "onnxquant/quant/plan.h"

namespace onnxquant {

struct Statistics;

/// What tuning has learnt about accuracy. A harm is the share of the float model's running time
/// that is worth paying to avoid it: 0.01 keeps something float if that costs under 1%.
struct Sensitivity {
  /// Nodes that stay float, weights and all, unless an override says otherwise.
  std::set<NodeId> float_nodes;
  /// Of a pair on this value.
  std::map<ValueId, double> tensor_harm;
  /// Of rounding this layer's weights.
  std::map<NodeId, double> weight_harm;
};

/// Decides the structure of a plan for a prepared model. It reads no weights, so it is cheap to
/// call again.
Plan place(const Model& model, const Statistics& statistics, const Target& target,
           const QuantOptions& options, const Sensitivity& sensitivity = {});

}  // namespace onnxquant
