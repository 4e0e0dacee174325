#pragma once

#include <optional>
#include <span>
#include <vector>

#include "numbers/encodings.h"
#include "numbers/weight_walk.h"
#include "onnxquant/calib/statistics.h"
#include "onnxquant/pattern/layer.h"
#include "onnxquant/quant/plan/selection.h"

/// One scale serves a whole tensor, so a channel with small values gets few levels. Multiplying it
/// by a factor, and dividing the weights that read it, moves precision from those weights to it.
/// Equalization and smoothing both ask here which factors are best.
namespace onnxquant {

/// What some of a layer's output channels make of each input channel.
struct WeightSketch {
  /// `output_importance` is empty if all outputs count the same.
  WeightSketch(const Layer& layer, const ChannelStatistics& input,
               std::span<const float> output_importance);
  /// For a tensor that is wanted as it is.
  explicit WeightSketch(const ChannelStatistics& input);

  /// What a unit of error in each input channel costs, as a share of the layer's signal.
  std::vector<float> importance;

  struct Part {
    int64_t first_input = 0;
    /// For each input of the group, the largest weight of each sampled output, times the root of
    /// that output's importance.
    std::vector<Lanes> peaks;
  };
  /// Empty for a layer whose outputs read one channel each, since factors cost it nothing.
  std::vector<Part> parts;
  /// Of each input channel, summed over the taps.
  std::vector<float> variance;
};

/// In place of a factor's index, for a channel that must stay as it is.
constexpr int kUnscaled = -1;

struct ScalingProblem {
  /// A tensor that is rounded.
  struct Site {
    /// With channels.
    const TensorStatistics* statistics = nullptr;
    /// An index for each channel.
    std::vector<int> factors;
    Levels levels;
  };
  struct Reader {
    WeightSketch sketch;
    std::vector<int> factors;
  };

  int factor_count = 0;
  /// How many times its own error it costs to clip a channel's extreme.
  double clipping_weight = 1;
  std::vector<Site> sites;
  std::vector<Reader> readers;
};

struct Scaling {
  /// None is below 1, and none takes a value beyond its site's largest magnitude.
  std::vector<float> factors;
  /// How much room scaled channels keep beyond the extremes that calibration saw.
  float headroom = 1;

  float factor(int index) const { return index == kUnscaled ? 1 : factors[index]; }
  /// The range that a tensor needs after scaling.
  Range range_of(const ChannelStatistics& seen, std::span<const int> indices) const;
};

/// The factors with the least expected error, unless they gain less than `least_gain_db` on none.
std::optional<Scaling> choose_scaling(const ScalingProblem& problem, double least_gain_db);

/// Whether a layer's weights may take factors: they are its own, and the user has set nothing that
/// depends on their size or that of its input.
bool may_rescale(const Layer& layer, const NodeSettings& settings);

float variance_of(const ChannelStatistics& channels, size_t channel);
/// The share of a channel's values that are not exactly zero, and so get rounded: an estimate.
float activity_of(const ChannelStatistics& channels, size_t channel);

}  // namespace onnxquant
