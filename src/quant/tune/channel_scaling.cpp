#include "channel_scaling.h"

#include <algorithm>
#include <cmath>

namespace onnxquant {
namespace {

constexpr float kLargestFactor = 1024;
/// Weights that are rounded to zero or compensated for err by less than their step suggests.
constexpr double kWeightErrorWeight = 0.5;

float magnitude(Range range) { return std::max({-range.min, range.max, 0.0F}); }

float quantile(std::vector<float> values, double share) {
  std::erase_if(values, [](float value) { return !(value > 0); });
  if (values.empty()) return 1;
  const auto at = values.begin() + std::lround(share * (std::ssize(values) - 1));
  std::ranges::nth_element(values, at);
  return *at;
}

/// What the candidates are made from, for each factor.
struct Sizes {
  explicit Sizes(int count) : filled(count), power(count) {}

  /// The share of its site's range that the factor's channels fill, at the site where that is most.
  std::vector<float> filled;
  std::vector<float> power;
};

class ScalingSearch {
 public:
  explicit ScalingSearch(const ScalingProblem& problem)
      : problem_(problem),
        importance_(problem.factor_count),
        seen_(problem.factor_count),
        without_extremes_(problem.factor_count) {
    for (const ScalingProblem::Reader& reader : problem.readers) {
      for (size_t channel = 0; channel < reader.factors.size(); ++channel) {
        const int index = reader.factors[channel];
        (index == kUnscaled ? unscaled_importance_ : importance_[index]) +=
            reader.sketch.importance[channel];
      }
    }
    for (const ScalingProblem::Site& site : problem.sites) measure_channels(site);
    // A channel that was always zero may not stay so, and is best taken for a typical one.
    const float typical = quantile(seen_.filled, 0.5);
    const float least_power = quantile(seen_.power, 0.1);
    for (Sizes* sizes : {&seen_, &without_extremes_}) {
      for (float& share : sizes->filled) share = share > 0 ? share : typical;
      for (float& power : sizes->power) power = std::max(power, least_power);
    }
  }

  /// With the ranges that the tensors would get from their histograms.
  double error_unscaled() const {
    const Scaling none{std::vector<float>(problem_.factor_count, 1)};
    double error = weight_error(none);
    for (const ScalingProblem::Site& site : problem_.sites) {
      error += site_error(site, none, none) * auto_range(*site.statistics, site.levels).error_ratio;
    }
    return error;
  }

  /// Calls visit(scaling, error). Factors fill the range, less some headroom, up to a cap. The cap
  /// is the same for all channels, or follows what balances activations against weights.
  void for_each_candidate(FunctionRef<void(const Scaling&, double)> visit) const {
    for (const bool balances : {false, true}) {
      const std::vector<float> shape = shape_of(seen_, balances);
      const std::vector<float> other_shape = shape_of(without_extremes_, balances);
      std::vector<float> to_fill(shape.size());
      for (size_t i = 0; i < shape.size(); ++i) to_fill[i] = 1 / (seen_.filled[i] * shape[i]);
      for (const double share : {0.0, 0.01, 0.05, 0.2, 0.5, 0.8, 0.97}) {
        const float cap = quantile(to_fill, share);
        for (const float headroom : {1.1F, 1.4F, 2.0F, 3.0F}) {
          const Scaling scaling = candidate(seen_.filled, shape, cap, headroom);
          const Scaling without_extremes =
              candidate(without_extremes_.filled, other_shape, cap, headroom);
          double error = weight_error(scaling);
          for (const ScalingProblem::Site& site : problem_.sites) {
            error += site_error(site, scaling, without_extremes);
          }
          visit(scaling, error);
        }
      }
    }
  }

 private:
  void measure_channels(const ScalingProblem::Site& site) {
    const ChannelStatistics& seen = *site.statistics->channels;
    const float largest = magnitude(site.statistics->range());
    for (size_t channel = 0; channel < seen.size(); ++channel) {
      const int index = site.factors[channel];
      if (index == kUnscaled || largest == 0) continue;
      const float first = magnitude({seen.min[channel], seen.max[channel]});
      const float second = magnitude({seen.second_min[channel], seen.second_max[channel]});
      for (const auto& [sizes, size] : {std::pair(&seen_, first), {&without_extremes_, second}}) {
        const float shrunk = first > 0 ? size / first : 0;
        sizes->filled[index] = std::max(sizes->filled[index], size / largest);
        sizes->power[index] =
            std::max(sizes->power[index], variance_of(seen, channel) * shrunk * shrunk);
      }
    }
  }

  /// Ones, or the proportions that make the product of both kinds of error least.
  std::vector<float> shape_of(const Sizes& sizes, bool balances) const {
    const float least_importance = quantile(importance_, 0.02);
    std::vector<float> shape(problem_.factor_count, 1);
    for (size_t i = 0; balances && i < shape.size(); ++i) {
      const double importance = std::max(importance_[i], least_importance);
      shape[i] = static_cast<float>(std::pow(importance / sizes.power[i], 0.25));
    }
    return shape;
  }

  static Scaling candidate(std::span<const float> filled, std::span<const float> shape, float cap,
                           float headroom) {
    Scaling scaling{std::vector<float>(filled.size()), headroom};
    for (size_t i = 0; i < filled.size(); ++i) {
      const float wanted = std::min(1 / filled[i], cap * shape[i]) / headroom;
      scaling.factors[i] = std::clamp(wanted, 1.0F, kLargestFactor);
    }
    return scaling;
  }

  /// Per-channel extremes overfit the samples. So clipping is judged as if each channel's factor
  /// had been chosen without the sample that holds its extreme.
  double site_error(const ScalingProblem::Site& site, const Scaling& scaling,
                    const Scaling& without_extremes) const {
    const ChannelStatistics& seen = *site.statistics->channels;
    Range range = scaling.range_of(seen, site.factors);
    if (site.levels.symmetric) range = {-magnitude(range), magnitude(range)};
    const double step = (double{range.max} - range.min) / (site.levels.levels - 1);

    double error = unscaled_importance_ * step * step / 12;
    for (size_t channel = 0; channel < seen.size(); ++channel) {
      const int index = site.factors[channel];
      if (index == kUnscaled) continue;
      const double own_step = step / scaling.factors[index];
      const float factor = without_extremes.factors[index];
      const double excess = std::max(
          {seen.max[channel] - range.max / factor, range.min / factor - seen.min[channel], 0.0F});
      error += importance_[index] * (activity_of(seen, channel) * own_step * own_step / 12 +
                                     problem_.clipping_weight * excess * excess / seen.elements);
    }
    return error;
  }

  double weight_error(const Scaling& scaling) const {
    double error = 0;
    for (const ScalingProblem::Reader& reader : problem_.readers) {
      for (const WeightSketch::Part& part : reader.sketch.parts) {
        Lanes largest{};
        double variance = 0;
        for (size_t i = 0; i < part.peaks.size(); ++i) {
          const float factor = scaling.factor(reader.factors[part.first_input + i]);
          const float inverse = 1 / factor;
          for (int lane = 0; lane < kLanes; ++lane) {
            largest[lane] = std::max(largest[lane], part.peaks[i][lane] * inverse);
          }
          variance += reader.sketch.variance[part.first_input + i] * factor * factor;
        }
        for (const double peak : largest) error += variance * peak * peak / (127.0 * 127 * 12);
      }
    }
    return kWeightErrorWeight * error;
  }

  const ScalingProblem& problem_;
  std::vector<float> importance_;
  float unscaled_importance_ = 0;
  Sizes seen_;
  /// As they would be if each channel had not met the sample that holds its extreme.
  Sizes without_extremes_;
};

}  // namespace

Range Scaling::range_of(const ChannelStatistics& seen, std::span<const int> indices) const {
  Range range;
  for (size_t channel = 0; channel < seen.size(); ++channel) {
    const float own = factor(indices[channel]);
    const float reach = own > 1 ? own * headroom : 1;
    range = span_of(range, {seen.min[channel] * reach, seen.max[channel] * reach});
  }
  return range;
}

std::optional<Scaling> choose_scaling(const ScalingProblem& problem, double least_gain_db) {
  const ScalingSearch search(problem);
  double least = search.error_unscaled() * std::pow(10, -least_gain_db / 10);
  std::optional<Scaling> best;
  search.for_each_candidate([&](const Scaling& scaling, double error) {
    if (!(error < least)) return;
    least = error;
    best = scaling;
  });
  return best;
}

bool may_rescale(const Layer& layer, const NodeSettings& settings) {
  const NodeOverride& wanted = settings.of(*layer.node);
  return layer.weight->only_user() && !settings.is_excluded(*layer.node) &&
         settings.is_included(*layer.node) && !wanted.input_range &&
         wanted.method.value_or(Method::kAuto) == Method::kAuto;
}

float variance_of(const ChannelStatistics& channels, size_t channel) {
  const double mean = channels.mean(channel);
  return static_cast<float>(std::max(channels.mean_square(channel) - mean * mean, 0.0));
}

float activity_of(const ChannelStatistics& channels, size_t channel) {
  if (channels.min[channel] != 0) return 1;
  // For a Relu's output, mean^2 / mean square is 2 / pi of that share if the rest is half a bell.
  const double mean = channels.mean(channel);
  const double power = channels.mean_square(channel);
  return power > 0 ? static_cast<float>(std::min(1.6 * mean * mean / power, 1.0)) : 0;
}

}  // namespace onnxquant
