// Outputs that are read as numbers: embeddings by their direction, and the rest by their size.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "task.h"

namespace onnxquant {
namespace {

/// The noise over signal of what is no number, or has nothing to do with the float model's.
constexpr double kRuined = 100;

class Embeddings : public Task {
 public:
  explicit Embeddings(const View& view) : view_(view) { metric = Metric::kCosine; }

  std::optional<Tally> compare(const Trace& expected, const Trace& actual,
                               const Trace& /*own*/) const override {
    const Rows wanted = view_.read(expected);
    const Rows got = view_.read(actual);
    if (!wanted.has_shape_of(got)) return std::nullopt;
    Tally tally;
    for (size_t row = 0; row < wanted.size(); ++row) {
      const double norm = dot(wanted[row], wanted[row]);
      if (!std::isfinite(norm) || norm == 0) continue;
      const double cosine = dot(wanted[row], got[row]) / std::sqrt(norm * dot(got[row], got[row]));
      const double loss = std::isfinite(cosine) ? std::clamp(1 - cosine, 0.0, 1.0) : 1;
      tally.misses += loss;
      tally.squared_error += 2 * loss;
      ++tally.total;
    }
    tally.found = tally.weight = tally.total;
    return tally;
  }

  /// The noise is the squared distance between unit vectors.
  double loss_at(double noise) const override { return std::min(noise / 2, 1.0); }

 private:
  static double dot(std::span<const float> a, std::span<const float> b) {
    double sum = 0;
    for (size_t i = 0; i < a.size(); ++i) sum += static_cast<double>(a[i]) * b[i];
    return sum;
  }

  View view_;
};

/// The loss is the share of values that are off by 5% of the sample's range. Since a few peaks can
/// stretch a range, it is at least what the SQNR implies for values on a bell curve.
class Values : public Task {
 public:
  Values(const View& view, std::span<const Trace> studied) : view_(view) {
    std::vector<float> variances;
    std::vector<float> pooled;
    for (const Trace& trace : studied) {
      const std::vector<float> values = finite(view.read(trace).values);
      if (values.size() >= kManyValues) {
        variances.push_back(static_cast<float>(spread_of(values)));
      } else {
        pooled.insert(pooled.end(), values.begin(), values.end());
      }
    }
    usual_variance_ = variances.empty() ? spread_of(pooled) : median(variances);
    wants_more_samples = variances.empty();
  }

  std::optional<Tally> compare(const Trace& expected, const Trace& actual,
                               const Trace& /*own*/) const override {
    const Rows wanted = view_.read(expected);
    const Rows got = view_.read(actual);
    if (!wanted.has_shape_of(got)) return std::nullopt;
    const std::vector<float> values = finite(wanted.values);
    if (values.empty()) return Tally{};
    // A nearly blank sample, such as silence, is held to the scale of the others.
    const bool is_many = values.size() >= kManyValues;
    const double variance = is_many || usual_variance_ == 0
                                ? std::max(spread_of(values), usual_variance_ / 16)
                                : usual_variance_;
    ErrorEnergy energy;
    energy.add(wanted.values, got.values);
    const double noise =
        energy.noise == 0 ? 0 : std::fmin(energy.noise / energy.elements / variance, kRuined);

    const double far = is_many ? share_off(wanted.values, got.values, values, variance) : 0;
    return Tally{.misses = std::max(far, loss_at(noise)),
                 .total = 1,
                 .found = 1,
                 .squared_error = noise,
                 .weight = 1};
  }

  /// A bell curve's range is about 7 deviations. The errors are taken to be Laplacian.
  double loss_at(double noise) const override {
    return noise > 0 ? std::exp(-std::numbers::sqrt2 * 7 * kTolerance / std::sqrt(noise)) : 0;
  }

 private:
  static constexpr double kTolerance = 0.05;
  /// A sample with fewer values does not show their scale by itself.
  static constexpr size_t kManyValues = 256;

  static std::vector<float> finite(std::vector<float> values) {
    std::erase_if(values, [](float value) { return !std::isfinite(value); });
    return values;
  }

  /// Where much of a sample is flat, as around a heat map's peaks, that part earns no agreement.
  static double share_off(std::span<const float> wanted, std::span<const float> got,
                          const std::vector<float>& finite_wanted, double variance) {
    const auto [least, greatest] = std::ranges::minmax(finite_wanted);
    const double tolerance =
        kTolerance * std::max(static_cast<double>(greatest) - least, 2 * std::sqrt(variance));
    const float middle = median(finite_wanted);
    double off = 0;
    double flat = 0;
    for (size_t i = 0; i < wanted.size(); ++i) {
      const bool is_off = std::isfinite(wanted[i]) && !(std::abs(wanted[i] - got[i]) <= tolerance);
      off += is_off;
      flat += !is_off && std::abs(wanted[i] - middle) <= tolerance;
    }
    const auto count = static_cast<double>(finite_wanted.size());
    return off / std::max(flat > count / 3 ? count - flat : count, 1.0);
  }

  /// The variance, so that an offset hides no error; but a constant may still be off by a little.
  static double spread_of(std::span<const float> values) {
    return std::max(variance_of(values), std::pow(0.03 * mean_of(values), 2));
  }

  View view_;
  double usual_variance_ = 0;
};

}  // namespace

TaskPointer make_embeddings(const View& view) { return std::make_unique<Embeddings>(view); }

TaskPointer make_values(const View& view, std::span<const Trace> studied) {
  return std::make_unique<Values>(view, studied);
}

}  // namespace onnxquant
