#include <algorithm>
#include <cmath>

#include "channel_scaling.h"

namespace onnxquant {
namespace {

/// A few from each group, spread over its outputs.
std::vector<Tile> sample_tiles(const WeightWalk& walk) {
  constexpr size_t kPerGroup = 4;
  const std::vector<Tile> all = walk.tiles();
  const size_t per_group = all.size() / walk.groups;
  const size_t stride = (per_group + kPerGroup - 1) / kPerGroup;
  std::vector<Tile> sampled;
  for (size_t i = 0; i < all.size(); ++i) {
    if (i % per_group % stride == 0) sampled.push_back(all[i]);
  }
  return sampled;
}

}  // namespace

WeightSketch::WeightSketch(const Layer& layer, const ChannelStatistics& input,
                           std::span<const float> output_importance)
    : importance(input.size()) {
  const WeightWalk walk(layer);
  const Tensor weights = layer.float_weights();
  std::vector<Lanes> steps;
  for (const Tile& tile : sample_tiles(walk)) {
    walk.gather(weights.data<float>(), tile, {}, steps);
    Lanes emphasis{};
    for (int64_t lane = 0; lane < tile.width; ++lane) {
      emphasis[lane] =
          output_importance.empty() ? 1 : std::sqrt(output_importance[tile.first + lane]);
    }
    Part part{tile.group * walk.inputs, std::vector<Lanes>(walk.inputs)};
    for (int64_t step = 0; step < walk.steps(); ++step) {
      const int64_t channel = step % walk.inputs;
      for (int64_t lane = 0; lane < tile.width; ++lane) {
        const float weight = std::abs(steps[step][lane]) * emphasis[lane];
        part.peaks[channel][lane] = std::max(part.peaks[channel][lane], weight);
        importance[part.first_input + channel] += weight * weight;
      }
    }
    if (walk.inputs > 1) parts.push_back(std::move(part));
  }

  double signal = 0;
  for (size_t channel = 0; channel < input.size(); ++channel) {
    const double spread = variance_of(input, channel);
    signal += importance[channel] * spread;
    variance.push_back(static_cast<float>(spread * walk.taps));
  }
  const double unit = signal > 0 ? 1 / signal : 0;
  for (float& share : importance) share = static_cast<float>(share * unit);
  for (float& spread : variance) spread = static_cast<float>(spread * unit);
}

WeightSketch::WeightSketch(const ChannelStatistics& input) {
  double signal = 0;
  for (size_t channel = 0; channel < input.size(); ++channel) signal += variance_of(input, channel);
  importance.assign(input.size(), signal > 0 ? static_cast<float>(1 / signal) : 0);
}

}  // namespace onnxquant
