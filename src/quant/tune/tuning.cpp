#include "onnxquant/quant/tune/tuning.h"

#include <algorithm>
#include <cmath>

#include "fallback.h"
#include "onnxquant/support/log.h"
#include "onnxquant/support/text.h"

namespace onnxquant {
namespace {

/// What an effort may spend. Work is in multiplications.
struct Budget {
  /// For covariances.
  int64_t block_size;
  double survey_work;
  size_t most_surveyed;
  /// For the search for sensitive layers, which a result of `good_sqnr_db` does without.
  double search_work;
  double most_runs;
  int64_t most_tests;
  size_t most_tried;
  double good_sqnr_db;
};

constexpr Budget kDefaultBudget{128, 1e11, 32, 5e11, 320, 80, 8, 30};
constexpr Budget kBestBudget{512, 4e12, 256, 8e12, 4800, 300, 16, 45};

/// A smaller model is quantized whole: nobody waits for it, so there is no time to trade.
constexpr double kLeastWorkToSearch = 3e7;
/// Fewer tests cannot single a layer out.
constexpr int64_t kFewestTests = 14;

size_t samples_within(double budget, double work, size_t most) {
  return static_cast<size_t>(std::min(budget / work, static_cast<double>(most)));
}

std::string describe(const Plan& plan, const Noise& noise) {
  return cat("the plan gives ", fixed(noise.worst_sqnr_db(), 1), " dB at a predicted ",
             fixed(plan.predicted_speedup.value_or(1), 2), "x");
}

/// Up to the rounding of float32, on one sample.
bool computes_the_same(const Model& model, const Model& rewritten, const SampleSource& samples) {
  constexpr double kSameDb = 60;
  return Trial(model, samples, 1).noise_of(rewritten).worst_sqnr_db() >= kSameDb;
}

class Tuner {
 public:
  Tuner(Tuned& tuned, Planner& planner, const SampleSource& samples, const QuantOptions& options,
        double work)
      : tuned_(tuned),
        planner_(planner),
        samples_(samples),
        options_(options),
        budget_(options.effort == Effort::kBest ? kBestBudget : kDefaultBudget),
        work_(work) {}

  void run() {
    const bool is_auto = options_.ranges.method == Method::kAuto;
    if (is_auto) survey();
    tuned_.plan = planner_.plan({});
    if (tuned_.plan.layers().empty()) return;
    if (is_auto && options_.prefer == Preference::kSpeed && work_ >= kLeastWorkToSearch) {
      spare_sensitive_layers();
    }
    if (options_.keep_sqnr_db) keep_sqnr(*options_.keep_sqnr_db);
  }

 private:
  void survey() {
    const size_t count = samples_within(budget_.survey_work, work_, budget_.most_surveyed);
    if (count == 0) return;
    const std::shared_ptr<const SampleSource> unowned(std::shared_ptr<void>(), &samples_);
    planner_.learn_covariances(*select_samples(unowned, spread_indices(samples_.size(), count)),
                               budget_.block_size);
  }

  void spare_sensitive_layers() {
    const double runs = std::min(budget_.search_work / work_, budget_.most_runs);
    if (runs < kFewestTests || tuned_.plan.predicted_speedup <= 1.0) return;
    const size_t count = samples_within(runs, budget_.most_tests / 2.0, budget_.most_tried);
    const Trial trial(*tuned_.model, samples_, std::max<size_t>(count, 1));
    const Noise before = trial.noise_of(tuned_.plan);
    log_debug(describe(tuned_.plan, before));
    if (before.worst_sqnr_db() >= budget_.good_sqnr_db) return;

    const auto tests = static_cast<int64_t>(samples_within(runs, trial.size(), budget_.most_tests));
    const Harms harms = measure_harms(trial, tuned_.plan, tests);
    Sensitivity sensitivity = affordable_sensitivity(planner_, tuned_.plan, harms);
    if (std::ranges::equal(planner_.place(sensitivity).nodes, tuned_.plan.nodes, {},
                           &NodePlan::reason, &NodePlan::reason))
      return;
    Plan plan = planner_.plan(sensitivity);
    const Noise after = trial.noise_of(plan);
    log_debug("without the most harmful roundings, " + describe(plan, after));
    if (after.mean < before.mean) {
      tuned_.plan = std::move(plan);
      sensitivity_ = std::move(sensitivity);
    }
  }

  void keep_sqnr(double level) {
    const double runs = std::min(kBestBudget.search_work / work_, kBestBudget.most_runs);
    const size_t count = samples_within(runs, kDefaultBudget.most_tests, kBestBudget.most_tried);
    const Trial trial(*tuned_.model, samples_, std::max<size_t>(count, 1));
    if (trial.noise_of(tuned_.plan).worst_sqnr_db() >= level) return;

    const auto tests = static_cast<int64_t>(samples_within(runs, trial.size(), budget_.most_tests));
    const Harms harms = measure_harms(trial, tuned_.plan, std::max(tests, kFewestTests));
    tuned_.plan = plan_for_sqnr(planner_, trial, tuned_.plan, harms, sensitivity_, level);
    const double reached = trial.noise_of(tuned_.plan).worst_sqnr_db();
    if (reached < level) {
      tuned_.warnings.push_back(cat("--keep-sqnr ", level, " is out of reach: with every layer ",
                                    "float that may be, the result has ", fixed(reached, 1),
                                    " dB"));
    }
  }

  Tuned& tuned_;
  Planner& planner_;
  const SampleSource& samples_;
  const QuantOptions& options_;
  Budget budget_;
  double work_;
  Sensitivity sensitivity_;
};

}  // namespace

Tuned tune(const Model& model, const Statistics& statistics, const SampleSource* samples,
           const QuantOptions& options) {
  Tuned tuned{.model = model.clone()};
  std::optional<Planner> planner(std::in_place, *tuned.model, statistics, options, true);
  if (samples && planner->has_equalized() && !computes_the_same(model, *tuned.model, *samples)) {
    log_debug("equalization changed what the model computes, and is dropped");
    tuned.model = model.clone();
    planner.emplace(*tuned.model, statistics, options, false);
  }
  if (samples && options.effort != Effort::kFast) {
    Tuner(tuned, *planner, *samples, options, work_per_sample(model, statistics)).run();
  } else {
    tuned.plan = planner->plan({});
  }
  tuned.techniques = planner->techniques(tuned.plan);
  return tuned;
}

}  // namespace onnxquant
