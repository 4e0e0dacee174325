// Internal header: not installed, and free to change.
#pragma once

#include <map>
#include <set>

#include "onnxquant/ir/model.h"
#include "onnxquant/quant/plan/plan.h"

/// Both functions decide the structure of a plan for a prepared model. They read no weights, so
/// they are cheap to call again.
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

Plan place_static(const Model& model, const Statistics& statistics, const Target& target,
                  const QuantOptions& options, const Sensitivity& sensitivity = {});

/// Needs no data: layers find their input's range on each run, or only store their weights as
/// integers. Throws UsageError for a target that runs no such model.
Plan place_dynamic(const Model& model, const Target& target, const QuantOptions& options);

}  // namespace onnxquant
