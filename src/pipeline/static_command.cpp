#include <algorithm>

#include "calibration_warnings.h"
#include "onnxquant/calib/calibrate.h"
#include "onnxquant/calib/statistics_file.h"
#include "onnxquant/measure/comparison.h"
#include "onnxquant/pipeline/commands.h"
#include "onnxquant/pipeline/setting_values.h"
#include "onnxquant/quant/emit/emit.h"
#include "onnxquant/quant/plan/selection.h"
#include "onnxquant/quant/targets/targets.h"
#include "onnxquant/quant/tune/tuning.h"
#include "onnxquant/report/verdict.h"
#include "onnxquant/support/error.h"
#include "outcome.h"
#include "prepared_model.h"

namespace onnxquant {
namespace {

using Samples = std::shared_ptr<const SampleSource>;

constexpr size_t kMostVerified = 8;
struct SampleSplit {
  /// For calibration and tuning. Null without samples.
  Samples fitted;
  /// Empty unless there are enough to spare.
  std::vector<size_t> held_out;
};

void check_request(const QuantizeRequest& request) {
  const bool has_samples = !request.samples.path.empty();
  require<UsageError>(has_samples || !request.statistics.empty(),
                      "static needs samples (--calib) or their statistics (--stats)");
  require<UsageError>(has_samples || request.quant.effort != Effort::kBest,
                      "--effort best tunes on samples: add --calib");
  require<UsageError>(has_samples || request.metrics.empty(),
                      "--metric judges samples: add --calib");
  if (request.quant.keep_sqnr_db) {
    require<UsageError>(has_samples, "--keep-sqnr measures on samples: add --calib");
    require<UsageError>(request.quant.effort != Effort::kFast,
                        "--keep-sqnr needs more passes over the samples than --effort fast makes");
  }
  target_for(request.quant);
}

SampleSplit split_samples(const Samples& all, const QuantizeRequest& request) {
  constexpr size_t kFewestToSplit = 32;
  // Stored statistics may have seen every sample.
  const bool may_split = request.quant.effort != Effort::kFast && request.statistics.empty();
  if (!all || !may_split || all->size() < kFewestToSplit) return {all};

  const std::vector<size_t> spared =
      spread_indices(all->size(), std::min(all->size() / 8, kMostVerified));
  std::vector<size_t> kept;
  for (size_t index = 0; index < all->size(); ++index) {
    if (!std::ranges::binary_search(spared, index)) kept.push_back(index);
  }
  return {select_samples(all, kept), spared};
}

/// Empty if there is nothing to verify on, or no call for it.
std::vector<size_t> samples_to_verify(const SampleSplit& split, const QuantizeRequest& request,
                                      double work) {
  constexpr double kMostWork = 1e11;
  const bool is_wanted = request.quant.effort != Effort::kFast || request.min_sqnr_db ||
                         request.min_agreement || !request.metrics.empty();
  if (!is_wanted || !split.fitted) return {};
  if (!split.held_out.empty()) return split.held_out;
  const auto count = static_cast<size_t>(std::clamp<double>(kMostWork / work, 1, kMostVerified));
  return spread_indices(split.fitted->size(), count);
}

void append(std::vector<std::string>& lines, const std::vector<std::string>& more) {
  lines.insert(lines.end(), more.begin(), more.end());
}

}  // namespace

Report static_command(const QuantizeRequest& request, Outputs& outputs) {
  check_request(request);
  const std::unique_ptr<Model> model = load_prepared_model(request.input).model;
  outputs.claim_model(request.output, *model, request.save);
  Report report = start_report("static", request, *model);
  report.method = method_name(request.quant.ranges.method);
  report.effort = effort_name(request.quant.effort);
  // A pattern that selects nothing is better refused before calibration than after.
  const NodeSettings checked(*model, request.quant);

  const OpenedSamples opened =
      request.samples.path.empty() ? OpenedSamples{} : open_samples(request.samples, *model);
  const SampleSplit samples = split_samples(opened.source, request);
  const Statistics statistics = request.statistics.empty()
                                    ? calibrate(*model, *samples.fitted)
                                    : load_statistics_for(*model, request.statistics);
  report.files_used = static_cast<int64_t>(opened.files_used);
  report.files_skipped = static_cast<int64_t>(opened.files_skipped);
  report.calibration_samples = statistics.samples;

  Tuned tuned = tune(*model, statistics, samples.fitted.get(), request.quant);
  report.techniques = tuned.techniques;
  append(report.warnings, calibration_warnings(*tuned.model, statistics, tuned.plan));
  append(report.warnings, tuned.warnings);
  describe_plan(report, *tuned.model, tuned.plan);
  emit(*tuned.model, tuned.plan);
  tuned.plan = {};

  const std::vector<size_t> verified =
      samples_to_verify(samples, request, work_per_sample(*model, statistics));
  if (!verified.empty()) {
    const Judge judge(*model, *opened.source, verified, request.metrics);
    const auto depth = request.rank_layers ? ComparisonDepth::kLayers : ComparisonDepth::kOutputs;
    report.comparison = compare_models(judge, *tuned.model, verified, depth);
    report.comparison->held_out = !samples.held_out.empty();
  }
  conclude(report);

  if (!report.gate_missed) {
    report.output_bytes = outputs.write_model(*tuned.model, request.output, request.save);
  }
  return report;
}

}  // namespace onnxquant
