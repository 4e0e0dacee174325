#include "predicted_speed.h"

#include "onnxquant/io/overridable_weights.h"
#include "onnxquant/quant/place/prediction.h"
#include "onnxquant/quant/plan/kernel_costs.h"
#include "onnxquant/samples/decoder_runs.h"
#include "onnxquant/support/text.h"

namespace onnxquant {
namespace {

/// A file of costs may well be meant for another machine, so this one is not held against it.
void name_cpus(Report& report, const Target& target, const QuantOptions& options) {
  if (const Costs& given = options.costs) {
    report.predicted_for = {cat(counted(given->threads, "thread"), " of ", given->cpu.describe())};
    return;
  }
  const Cpu own = this_cpu();
  report.uncovered_cpu = own.describe();
  for (const Costs& each : target.costs) {
    report.predicted_for.emplace_back(each->cpu.kind.phrase);
    if (each->cpu.kind.code == own.kind.code) report.uncovered_cpu.clear();
  }
}

}  // namespace

void predict_speed(Report& report, const Model& model, const Tuned& tuned,
                   const QuantOptions& options) {
  const Target& target = *tuned.plan.target;
  if (target.costs_for(options).empty()) return;
  const bool was_loose = target.overrides_weights && has_overridable_weights(report.input_path);
  const auto predict = [&](const Workload& workload) {
    return predict_speedup(model, *tuned.model, tuned.plan, options, workload, was_loose);
  };
  if (const std::optional<DecoderRuns> runs = decoder_runs(model)) {
    report.predicted_speedup = predict(workload_of(model, runs->step));
    if (runs->prompt && report.predicted_speedup)
      report.predicted_prompt_speedup = predict(workload_of(model, *runs->prompt));
  } else {
    report.predicted_speedup = predict(tuned.workload);
  }
  // What repair compared was not this prediction, but stands in the same ratio to it.
  if (report.repair && report.repair->speedup_before && report.predicted_speedup &&
      tuned.plan.predicted_speedup) {
    *report.repair->speedup_before *= *report.predicted_speedup / *tuned.plan.predicted_speedup;
  }
  if (report.predicted_speedup) name_cpus(report, target, options);
}

}  // namespace onnxquant
