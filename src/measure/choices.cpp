// Classes, tokens and masks: a decision flips when the noise exceeds its margin, the lead of the
// winner over the runner-up. The float model's margins and the noise on them thus predict the rate
// of flips long before there are samples enough to count it.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numbers>

#include "task.h"

namespace onnxquant {
namespace {

/// The noise is measured between so many of the greatest logits.
constexpr size_t kContenders = 6;
constexpr size_t kMostMargins = 8192;
constexpr size_t kEnoughMargins = 256;
/// Added to a probability before its logarithm is taken, as small ones are often rounded to 0.
constexpr double kFloor = 0.01;
/// Stands for the error of a logit that is no number.
constexpr double kRuinedError = 1e6;

struct Contender {
  size_t column = 0;
  double logit = 0;
  /// How much of a change in the true logit shows in spite of kFloor.
  double sensitivity = 1;
};

struct Ranking {
  size_t size = 0;
  std::array<Contender, kContenders> best;
};

double chance_of_passing(double margin, double deviation) {
  return std::erfc(margin / deviation / std::numbers::sqrt2) / 2;
}

std::vector<double> log_probabilities(std::span<const float> row, bool are_probabilities) {
  constexpr double kLeast = 1e-9;
  std::vector<double> logs(row.begin(), row.end());
  for (double& value : logs) value = are_probabilities ? std::log(std::max(value, kLeast)) : value;
  const double greatest = std::ranges::max(logs);
  double sum = 0;
  for (const double value : logs) sum += std::exp(value - greatest);
  const double offset = greatest + std::log(sum);
  for (double& value : logs) value -= offset;
  return logs;
}

class Choices : public Task {
 public:
  Choices(const View& view, const ChoiceRule& rule, std::span<const Trace> studied)
      : view_(view), rule_(rule) {
    metric = rule.metric;
    std::vector<Ranking> rankings;
    size_t step = 1;
    for (const Trace& trace : studied) {
      const Rows rows = view.read(trace);
      // An odd step does not follow one column of an image.
      step = rows.size() * studied.size() / kMostMargins | 1;
      for (size_t row = 0; row < rows.size(); row += step) {
        if (const Ranking ranking = rank(rows[row]); ranking.size > 1) rankings.push_back(ranking);
      }
    }
    const auto [usual, share] = most_common_winner(rankings);
    // A sequence may be mostly blanks, or words that are no entity.
    const bool is_sparse = metric == Metric::kToken && share > 0.5 && share < 1;
    if (rule.has_background || is_sparse) background_ = usual;
    keep_margins(rankings);
    wants_more_samples = total_ / 2 * step < kEnoughMargins;
  }

  std::optional<Tally> compare(const Trace& expected, const Trace& actual,
                               const Trace& /*own*/) const override {
    const Rows wanted = view_.read(expected);
    const Rows got = view_.read(actual);
    if (!wanted.has_shape_of(got)) return std::nullopt;
    Tally tally;
    for (size_t row = 0; row < wanted.size(); ++row) {
      const Ranking ranking = rank(wanted[row]);
      if (ranking.size == 0) continue;
      const size_t choice = ranking.best[0].column;
      const size_t other = choice_in(got[row]);
      const double counted = weight_of(choice) + weight_of(other);
      tally.found += weight_of(choice);
      tally.total += counted;
      if (choice != other) {
        const double margin = ranking.best[0].logit - ranking.best[ranking.size > 1].logit;
        tally.misses += counted;
        tally.crossed += counted * margin * margin;
      }
      add_noise(ranking, got[row], tally);
      if (!rule_.threshold && metric != Metric::kMask) add_kl(wanted[row], got[row], tally);
    }
    tally.trials = tally.total / 2;
    return tally;
  }

  /// Few margins are as small as the noise. So the flips are counted for a noise as wide as
  /// `reach_`, and scaled down: a kernel estimate of the density of margins at 0.
  double loss_at(double noise) const override {
    if (noise <= 0) return 0;
    const double deviation = std::sqrt(noise + reach_ * reach_);
    double misses = 0;
    for (const Margin& margin : margins_) {
      misses += margin.cost * (1 - (1 - chance_of_passing(margin.second, deviation)) *
                                       (1 - chance_of_passing(margin.third, deviation)));
    }
    return std::min(misses / total_ * std::sqrt(noise) / deviation, 1.0);
  }

 private:
  struct Margin {
    double second;
    double third;
    double cost;
  };

  double weight_of(size_t choice) const { return choice == background_ ? 0 : 1; }

  /// Under a threshold, column 0 is the level and column 1 the value.
  Contender contender(std::span<const float> row, size_t column) const {
    const double value = !rule_.threshold ? row[column] : column == 0 ? *rule_.threshold : row[0];
    if (!rule_.reads_probabilities) return {column, value};
    const double p = std::clamp(value, 0.0, 1.0);
    if (!rule_.threshold) return {column, std::log(p + kFloor), p / (p + kFloor)};
    const double rarer = std::min(p, 1 - p);
    return {column, std::log((p + kFloor) / (1 - p + kFloor)), rarer / (rarer + kFloor)};
  }

  size_t choice_in(std::span<const float> row) const {
    if (std::isnan(row[0])) return SIZE_MAX;
    return rule_.threshold ? size_t{row[0] > *rule_.threshold} : argmax(row);
  }

  /// Leaves out masked logits. Empty for a row that decides nothing.
  Ranking rank(std::span<const float> row) const {
    Ranking ranking;
    if (rule_.threshold) {
      if (!std::isfinite(row[0])) return ranking;
      const size_t choice = choice_in(row);
      return {2, {contender(row, choice), contender(row, 1 - choice)}};
    }
    std::array<size_t, kContenders + 1> columns{};
    for (size_t column = 0; column < row.size(); ++column) {
      if (std::isnan(row[column]) || row[column] == HUGE_VALF) return {};
      if (row[column] == -HUGE_VALF) continue;
      size_t place = ranking.size;
      for (; place > 0 && row[columns[place - 1]] < row[column]; --place) {
        columns[place] = columns[place - 1];
      }
      columns[place] = column;
      ranking.size = std::min(ranking.size + 1, kContenders);
    }
    for (size_t i = 0; i < ranking.size; ++i) ranking.best[i] = contender(row, columns[i]);
    return ranking;
  }

  /// And the share of the rows that it wins.
  static std::pair<size_t, double> most_common_winner(const std::vector<Ranking>& rankings) {
    std::map<size_t, double> wins{{0, 0}};
    for (const Ranking& ranking : rankings) ++wins[ranking.best[0].column];
    const auto& [column, count] =
        *std::ranges::max_element(wins, {}, [](auto& win) { return win.second; });
    return {column, count / std::max<size_t>(rankings.size(), 1)};
  }

  void keep_margins(const std::vector<Ranking>& rankings) {
    std::vector<double> leads;
    for (const auto& [size, best] : rankings) {
      const double lead = best[0].logit - best[1].logit;
      margins_.push_back({lead, size > 2 ? best[0].logit - best[2].logit : HUGE_VAL,
                          weight_of(best[0].column) + weight_of(best[1].column)});
      total_ += 2 * weight_of(best[0].column);
      if (lead > 0) leads.push_back(lead);
    }
    total_ = std::max(total_, 1.0);
    std::ranges::sort(leads);
    const auto within = static_cast<size_t>(2 * std::sqrt(leads.size()));
    if (!leads.empty()) reach_ = leads[std::min(within, leads.size() - 1)];
    // A quarter from the model being only roughly right, and the rest from the margins being few.
    prediction_error = std::sqrt(0.25 * 0.25 + 1.0 / std::max<size_t>(within, 1));
  }

  /// The errors of the gaps between neighbours in rank, of which the narrow ones count most.
  void add_noise(const Ranking& ranking, std::span<const float> got, Tally& tally) const {
    for (size_t i = 1; i < ranking.size; ++i) {
      const Contender& above = ranking.best[i - 1];
      const Contender& below = ranking.best[i];
      const double gap = above.logit - below.logit;
      double error = contender(got, above.column).logit - contender(got, below.column).logit - gap;
      if (!std::isfinite(error)) error = kRuinedError * reach_;
      const double closeness = 1 / (1 + gap * gap / (reach_ * reach_));
      tally.squared_error += closeness * error * error;
      tally.weight += closeness * std::pow(std::min(above.sensitivity, below.sensitivity), 2);
    }
  }

  void add_kl(std::span<const float> wanted, std::span<const float> got, Tally& tally) const {
    const std::vector<double> p = log_probabilities(wanted, rule_.reads_probabilities);
    const std::vector<double> q = log_probabilities(got, rule_.reads_probabilities);
    double kl = 0;
    for (size_t i = 0; i < p.size(); ++i) {
      if (const double chance = std::exp(p[i]); chance > 0) kl += chance * (p[i] - q[i]);
    }
    tally.kl += std::isfinite(kl) ? std::max(kl, 0.0) : kRuinedError;
    ++tally.distributions;
  }

  View view_;
  ChoiceRule rule_;
  std::optional<size_t> background_;
  std::vector<Margin> margins_;
  double total_ = 0;
  /// A margin that a fair number of decisions stay within.
  double reach_ = 1;
};

}  // namespace

TaskPointer make_choices(const View& view, const ChoiceRule& rule, std::span<const Trace> studied) {
  return std::make_unique<Choices>(view, rule, studied);
}

}  // namespace onnxquant
