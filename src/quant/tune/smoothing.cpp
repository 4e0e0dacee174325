// SmoothQuant (Xiao and others, 2022). A transformer's activations have a few huge channels, which
// leave the others few levels. A factor for each channel moves that unevenness into the weights,
// whose scales bear it better.
#include "smoothing.h"

#include <algorithm>
#include <numeric>

#include "bias_correction.h"
#include "channel_scaling.h"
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

std::optional<Smoother::Choice> Smoother::choose(const Pair& pair, const Encoding& encoding) const {
  const TensorStatistics* seen = statistics_.find(model_.value(pair.value).name());
  if (!seen || !seen->channels || seen->observations - seen->empties < 2) return std::nullopt;
  std::vector<int> factors(seen->channels->size());
  std::iota(factors.begin(), factors.end(), 0);

  ScalingProblem problem{.factor_count = static_cast<int>(factors.size()),
                         .clipping_weight = kTokenClippingWeight,
                         .sites = {{seen, factors, levels_of(encoding)}}};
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
    choices_.at(readers_of(pair)) = choose(pair, plan.encodings[pair.encoding]);
  });

  for (Pair& pair : plan.pairs) {
    if (!pair.can_smooth) continue;
    if (const std::optional<Choice>& choice = choices_.at(readers_of(pair))) {
      const DataType type = scale_type(plan, model_.value(pair.value));
      pair.multiplier = choice->multiplier;
      for (float& factor : pair.multiplier) factor = scale_at_most(factor, type);
      set_range(plan.encodings[pair.encoding], choice->range, type);
    }
  }
}

}  // namespace onnxquant
