#include "fallback.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "onnxquant/support/progress.h"

namespace onnxquant {
namespace {

/// The share of the float model's time that a noiseless result would be worth.
constexpr double kWorth = 0.2;
/// The share of the predicted gain in speed that may be given up.
constexpr double kSpendable = 0.1;
/// Below this both double.
constexpr double kNoisyDb = 20;

Sensitivity priced(const Harms& harms, double price) {
  Sensitivity sensitivity;
  for (const auto& [value, harm] : harms.tensors) sensitivity.tensor_harm[value] = harm * price;
  for (const auto& [node, harm] : harms.weights) sensitivity.weight_harm[node] = harm * price;
  return sensitivity;
}

/// The plan's layers, the most harmful first. A layer answers for its weights and for the pairs
/// that it reads and writes, and shares those of an integer Add or pool with the layers before it.
std::vector<NodeId> rank_layers(const Model& model, const Plan& plan, const Harms& harms) {
  std::map<NodeId, double> blame = harms.weights;
  const auto harm_of = [&](const Value* value) {
    const auto found = value ? harms.tensors.find(value->id()) : harms.tensors.end();
    return found == harms.tensors.end() ? 0 : found->second;
  };
  std::vector<bool> is_integer(model.node_id_limit());
  for (const NodePlan& each : plan.nodes)
    is_integer[each.node] = each.scheme && !each.rounds_weights();
  std::vector<NodeId> layers;
  for (const NodePlan& layer : plan.layers()) {
    layers.push_back(layer.node);
    if (!layer.has(Mode::kStatic)) continue;
    const Node* node = &model.node(layer.node);
    double& harm = blame[layer.node];
    harm += harm_of(node->input(0)) + harm_of(node->output());
    for (double share = 1; (node = node->output()->only_user()) && is_integer[node->id()];
         share /= 2) {
      harm += share * harm_of(node->output());
    }
  }
  std::ranges::stable_sort(layers, std::greater(), [&](NodeId layer) { return blame[layer]; });
  return layers;
}

}  // namespace

Sensitivity affordable_sensitivity(const Planner& planner, const Plan& plan, const Harms& harms) {
  const double total = harms.total();
  if (!(total > 0)) return {};
  const double urgency = -10 * std::log10(total) < kNoisyDb ? 2 : 1;
  const double least_speedup = 1 + (*plan.predicted_speedup - 1) * (1 - urgency * kSpendable);
  double price = urgency * kWorth / total;
  for (int attempt = 0; attempt < 12; ++attempt, price *= 0.7) {
    Sensitivity sensitivity = priced(harms, price);
    if (planner.place(sensitivity).predicted_speedup >= least_speedup) return sensitivity;
  }
  return {};
}

Plan plan_for_sqnr(Planner& planner, const Trial& trial, const Plan& plan, const Harms& harms,
                   Sensitivity start, double sqnr_db) {
  constexpr size_t kMostToReconsider = 12;
  const std::vector<NodeId> ranked = rank_layers(trial.model(), plan, harms);
  Progress progress("Choosing float layers", std::bit_width(ranked.size()) + kMostToReconsider);
  const auto plan_with = [&](std::span<const NodeId> float_layers) {
    start.float_nodes = {float_layers.begin(), float_layers.end()};
    return planner.plan(start);
  };
  const auto suffices = [&](std::span<const NodeId> float_layers) {
    progress.advance();
    return trial.noise_of(plan_with(float_layers)).worst_sqnr_db() >= sqnr_db;
  };

  size_t too_few = 0;
  size_t enough = ranked.size();
  while (enough - too_few > 1) {
    const size_t middle = std::midpoint(too_few, enough);
    (suffices(std::span(ranked).first(middle)) ? enough : too_few) = middle;
  }
  // The last one was needed, which may have made some before it needless.
  std::vector<NodeId> kept(ranked.begin(), ranked.begin() + enough);
  for (size_t back = 2; back <= std::min(enough, kMostToReconsider + 1); ++back) {
    std::vector<NodeId> fewer = kept;
    fewer.erase(fewer.begin() + (enough - back));
    if (suffices(fewer)) kept = std::move(fewer);
  }
  return plan_with(kept);
}

}  // namespace onnxquant
