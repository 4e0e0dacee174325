#include "smoothing.h"

#include <algorithm>
#include <numeric>

#include "channel_scaling.h"
#include "evidence.h"
#include "numbers/rounding.h"
#include "onnxquant/support/parallel.h"

namespace onnxquant {
namespace {

constexpr double kLeastSmoothingGainDb = 0.75;
/// A clipped outlier spoils its whole token, and a single token may be all that the result reads.
constexpr double kTokenClippingWeight = 1000;

std::vector<NodeId> readers_of(const Pair& pair) {
  std::vector<NodeId> nodes;
  nodes.reserve(pair.readers.size());
  for (const Reader& reader : pair.readers) nodes.push_back(reader.node);
  return nodes;
}

}  // namespace

std::optional<Smoother::Choice> Smoother::choose(const Pair& pair, const Grid& grid) const {
  const TensorStatistics* seen = statistics_.find(model_.value(pair.value).name());
  if (!seen || !seen->channels || seen->observations - seen->empties < 2) return std::nullopt;
  std::vector<int> factors(seen->channels->size());
  std::iota(factors.begin(), factors.end(), 0);

  ScalingProblem problem{.factor_count = static_cast<int>(factors.size()),
                         .clipping_weight = kTokenClippingWeight,
                         .sites = {{seen, factors, levels_of(grid)}}};
  for (const NodeId reader : readers_of(pair)) {
    const Layer layer = *as_layer(model_.node(reader));
    if (!input_channels_of(layer, statistics_) || !may_rescale(layer, settings_)) {
      return std::nullopt;
    }
    problem.readers.push_back({WeightSketch(layer, *seen->channels, {}), factors});
  }
  const std::optional<Scaling> scaling = choose_scaling(problem, kLeastSmoothingGainDb);
  if (!scaling) return std::nullopt;
  return Choice{scaling->factors, scaling->range_of(*seen->channels, factors)};
}

void Smoother::smooth(Plan& plan) {
  std::vector<const Pair*> undecided;
  for (const Pair& pair : plan.pairs) {
    if (pair.can_smooth && choices_.try_emplace(readers_of(pair)).second) {
      undecided.push_back(&pair);
    }
  }
  parallel_for_each(std::ssize(undecided), [&](int64_t index) {
    const Pair& pair = *undecided[index];
    choices_.at(readers_of(pair)) = choose(pair, plan.grids[pair.grid]);
  });

  for (Pair& pair : plan.pairs) {
    if (!pair.can_smooth) continue;
    if (const std::optional<Choice>& choice = choices_.at(readers_of(pair))) {
      const DataType type = scale_type(plan, model_.value(pair.value));
      pair.multiplier = choice->multiplier;
      for (float& factor : pair.multiplier) factor = scale_at_most(factor, type);
      set_range(plan.grids[pair.grid], choice->range, type);
    }
  }
}

}  // namespace onnxquant
