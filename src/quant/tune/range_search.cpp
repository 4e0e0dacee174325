// A histogram cannot tell which values matter. Rare large ones may be the signal, as a detector's
// confident scores are, and a long negative tail may mean "no" however deep it goes. So the few
// ranges that do the most harm are tried wider and shorter, and judged by the model's task.
#include "range_search.h"

#include <algorithm>

#include "onnxquant/support/log.h"
#include "onnxquant/support/text.h"

namespace onnxquant {
namespace {

constexpr size_t kMostPairs = 6;
constexpr double kLeastShare = 0.04;
/// A smaller gain on a few samples may be chance.
constexpr double kLeastGain = 1.5;

}  // namespace

RangeChoices wide_after(const Model& model, double share) {
  double layers = 0;
  model.graph().for_each_node([&](Node& node) { layers += as_layer(node) ? 1 : 0; });
  double to_pass = share * layers;
  RangeChoices choices{.is_wide = std::vector<bool>(model.value_id_limit(), share == 0)};
  model.graph().for_each_node([&](Node& node) {
    to_pass -= as_layer(node) ? 1 : 0;
    for (const Value* output : node.outputs()) {
      if (output) choices.is_wide[output->id()] = to_pass <= 0;
    }
  });
  return choices;
}

FixedRanges search_ranges(const Planner& planner, Plan plan, NoiseMeter meter, Harms& harms) {
  const Model& model = planner.model();
  const double total = total_harm(model, plan, harms);
  const std::vector<Rounding> all = roundings_of(model, plan);
  std::vector<std::vector<Rounding>> by_encoding(plan.encodings.size());
  for (const Rounding& each : all) {
    if (each.pair && each.pair->multiplier.empty())
      by_encoding[each.pair->encoding].push_back(each);
  }
  const auto harm_of = [&](const std::vector<Rounding>& group) {
    double sum = 0;
    for (const Rounding& each : group) sum += Harms::of(harms.tensors, each.id);
    return sum;
  };
  std::erase_if(by_encoding,
                [&](const auto& group) { return !(harm_of(group) > kLeastShare * total); });
  std::ranges::stable_sort(by_encoding, std::greater(), harm_of);
  by_encoding.resize(std::min(by_encoding.size(), kMostPairs));

  FixedRanges ranges;
  for (const std::vector<Rounding>& group : by_encoding) {
    Encoding& encoding = plan.encodings[group[0].pair->encoding];
    const Range seen = planner.statistics_of(encoding.source)->range();
    const Range now{encoding.scale * (encoding.format.lowest() - encoding.zero_point),
                    encoding.scale * (encoding.format.highest() - encoding.zero_point)};
    Simulation simulation(model, plan, group);
    const double before = meter(simulation);
    double least = before / kLeastGain;
    for (const Range range : {seen, Range{now.min / 3, std::max(seen.max, now.max)}}) {
      set_range(encoding, range, DataType::kFloat);
      if (const double harm = meter(simulation); harm < least) {
        least = harm;
        ranges[encoding.source] = range;
      }
    }
    if (!ranges.contains(encoding.source)) continue;
    log_debug(cat("another range for ", quote(model.value(encoding.source).name()), " leaves ",
                  fixed(100 * least / before, 0), "% of its noise"));
    for (const Rounding& each : group) harms.tensors[each.id] *= least / before;
  }
  return ranges;
}

}  // namespace onnxquant
