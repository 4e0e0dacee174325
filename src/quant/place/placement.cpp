#include "onnxquant/quant/placement.h"

#include <algorithm>

#include "cost_model.h"
#include "graph_queries.h"
#include "layer_plans.h"
#include "pairs.h"
#include "region.h"

namespace onnxquant {
namespace {

/// The share of a model's running time that all of its size is worth.
constexpr double kWorthOfSize = 0.15;

double harm_of_weights(const Unit& unit, const Sensitivity& sensitivity) {
  const auto harm = sensitivity.weight_harm.find(unit.node->id());
  return harm == sensitivity.weight_harm.end() ? 0 : harm->second;
}

double weight_count(const Unit& unit) {
  return unit.layer ? static_cast<double>(unit.layer->weight->constant()->size()) : 0;
}

/// Whether a layer that computes in float stores its weights as integers.
bool stores_weights(const Unit& unit, double all_weights, const Circumstances& given) {
  if (!unit.layer || (unit.obstacle && unit.obstacle != FloatReason::kNoIntegerForm)) return false;
  if (!given.target.loads_stored_weights) return false;
  if (unit.is_demanded) return true;
  if (!unit.is_table() && !is_worth_storing(*unit.layer->weight->constant(), given.options))
    return false;
  return given.options.prefer == Preference::kSize ||
         harm_of_weights(unit, given.sensitivity) <=
             kWorthOfSize * weight_count(unit) / all_weights;
}

bool stores_recurrent_weights(const Unit& unit, const Circumstances& given) {
  return given.target.loads_stored_weights && unit.obstacle == FloatReason::kNoIntegerForm &&
         has_recurrent_weights(*unit.node) &&
         (unit.is_demanded || is_worth_storing(*unit.node->constant_input(2), given.options));
}

/// Whether a layer that stays float may read the integers that another layer has of its weights.
bool may_borrow(const Unit& unit, const Circumstances& given) {
  return unit.layer && given.target.loads_stored_weights &&
         unit.obstacle == given.seen.obstacle(*unit.layer->input) && unit.obstacle;
}

FloatReason reason_for(const Unit& unit, bool would_gain) {
  if (unit.obstacle) return *unit.obstacle;
  if (would_gain || unit.is_table()) return FloatReason::kSensitive;
  const bool has_slow_form = unit.node->is("AveragePool") || unit.node->is("Resize");
  return unit.layer || has_slow_form ? FloatReason::kSlower : FloatReason::kFloatNeighbours;
}

bool needs_full_precision(const Unit& unit, const Observations& seen) {
  const auto is_too_great = [&](const Value* value) {
    return value && seen.magnitude(*value) > Float16::kGreatest / 2;
  };
  return unit.obstacle == FloatReason::kCoordinates ||
         std::ranges::any_of(unit.node->inputs(), is_too_great) ||
         std::ranges::any_of(unit.outputs, is_too_great);
}

void record_float(Plan& plan, const Unit& unit, FloatReason reason, const Observations& seen) {
  plan.float_nodes[unit.node->id()] = reason;
  for (const Node* fused : unit.fused)
    plan.float_nodes[fused->id()] = FloatReason::kFloatNeighbours;
  if (!needs_full_precision(unit, seen)) return;
  plan.full_precision_nodes.push_back(unit.node->id());
  for (const Node* fused : unit.fused) plan.full_precision_nodes.push_back(fused->id());
}

void record_integer(Plan& plan, const Unit& unit) {
  if (!unit.layer) plan.integer_nodes.push_back(unit.node->id());
  for (const Node* fused : unit.fused) plan.integer_nodes.push_back(fused->id());
}

}  // namespace

Plan place(const Model& model, const Statistics& statistics, const Target& target,
           const QuantOptions& options, const Sensitivity& sensitivity) {
  const Circumstances given{model,
                            target,
                            options,
                            sensitivity,
                            NodeSettings(model, options),
                            Observations(model, statistics)};
  const std::vector<Unit> units = find_units(given);
  const Region region = choose_region(units, given);
  const CostModel costs(target.costs, given);
  double all_weights = 0;
  for (const Unit& unit : units) all_weights += weight_count(unit);
  std::set<const Value*> quantized_weights;
  for (size_t i = 0; i < units.size(); ++i) {
    if (units[i].layer && (region.is_integer[i] || stores_weights(units[i], all_weights, given))) {
      quantized_weights.insert(units[i].layer->weight);
    }
  }

  Plan plan = empty_plan(target, options);
  plan.predicted_speedup = region.predicted_speedup;
  const PlacedPairs pairs = place_pairs(plan, units, region.is_integer, given);
  for (size_t i = 0; i < units.size(); ++i) {
    const Unit& unit = units[i];
    const auto add_layer = [&](LayerMode mode, Rewrite rewrite) -> LayerPlan& {
      return plan.layers.emplace_back(
          plan_layer(*unit.layer, mode, rewrite, plan, options, given.settings));
    };
    if (region.is_integer[i] && unit.layer) {
      LayerPlan& layer = add_layer(LayerMode::kStatic, costs.fastest_form(*unit.layer));
      layer.input_pair = pairs.pair_of[unit.layer->input->id()];
      layer.given_input_scale = given_scale(*unit.layer->input).value_or(0);
    }
    if (region.is_integer[i] || unit.is_given || pairs.is_fused_add[i]) {
      record_integer(plan, unit);
    } else if (stores_recurrent_weights(unit, given)) {
      plan.recurrent_layers.push_back({.node = unit.node->id()});
      record_float(plan, unit, FloatReason::kWeightsOnly, given.seen);
    } else if (stores_weights(unit, all_weights, given) ||
               (may_borrow(unit, given) && quantized_weights.contains(unit.layer->weight))) {
      add_layer(LayerMode::kWeightsOnly, Rewrite::kNone);
      if (!unit.is_table()) record_float(plan, unit, FloatReason::kWeightsOnly, given.seen);
    } else {
      record_float(plan, unit, reason_for(unit, region.would_gain[i]), given.seen);
    }
  }
  share_weights(model, plan);
  return plan;
}

}  // namespace onnxquant
