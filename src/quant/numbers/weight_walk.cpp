#include "weight_walk.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace onnxquant {

WeightWalk::WeightWalk(const Layer& layer) {
  const Tensor& weights = *layer.weight->constant();
  const std::span<const int64_t> shape = weights.shape();
  const int channel_axis = normalize_axis(layer.weight_axis, weights.rank());
  const int input_axis = normalize_axis(layer.weight_input_axis, weights.rank());
  channels = shape[channel_axis];
  inputs = shape[input_axis];
  taps = weights.size() / (channels * inputs);
  channel_stride = element_count(shape.subspan(channel_axis + 1));
  input_stride = element_count(shape.subspan(input_axis + 1));
  tap_stride = layer.kind == Layer::Kind::kMatrix ? channels * inputs : 1;
  groups = layer.groups;
  if (layer.kind == Layer::Kind::kRecurrent) {
    channels *= groups;
    taps = 1;
  }
  if (layer.kind != Layer::Kind::kConvTranspose) return;
  inputs /= groups;
  group_gap = (inputs - 1) * input_stride;
  channels *= groups;
}

std::vector<Tile> WeightWalk::tiles() const {
  std::vector<Tile> result;
  const int64_t per_group = channels / groups;
  for (int64_t group = 0; group < groups; ++group) {
    for (int64_t done = 0; done < per_group; done += kLanes) {
      result.push_back(
          {group, group * per_group + done, std::min<int64_t>(kLanes, per_group - done)});
    }
  }
  return result;
}

void WeightWalk::gather(const float* weights, const Tile& tile, std::span<const float> divisors,
                        std::vector<Lanes>& steps) const {
  steps.resize(this->steps());
  for (int64_t input = 0; input < inputs; ++input) {
    const float factor = divisors.empty() ? 1 : 1 / divisors[tile.group * inputs + input];
    for (int64_t tap = 0; tap < taps; ++tap) {
      const float* from = weights + offset(tile.first, tap, input);
      Lanes step{};
      for (int64_t lane = 0; lane < tile.width; ++lane) step[lane] = from[lane * channel_stride];
      for (float& weight : step) {
        weight *= factor;
        weight = std::abs(weight) <= std::numeric_limits<float>::max() ? weight : 0;
      }
      steps[tap * inputs + input] = step;
    }
  }
}

}  // namespace onnxquant
