// `static`, `dynamic` and `weights`, which differ only in how they come by a plan.
#include <algorithm>

#include "calibration_warnings.h"
#include "companions.h"
#include "onnxquant/calib/statistics_file.h"
#include "onnxquant/pipeline/commands.h"
#include "onnxquant/pipeline/setting_values.h"
#include "onnxquant/quant/emit/emit.h"
#include "onnxquant/quant/emit/picked_rows.h"
#include "onnxquant/quant/plan/selection.h"
#include "onnxquant/quant/targets/targets.h"
#include "onnxquant/quant/tune/int8_cache.h"
#include "onnxquant/report/verdict.h"
#include "onnxquant/runtime/runtime.h"
#include "onnxquant/support/error.h"
#include "outcome.h"
#include "predicted_speed.h"
#include "prepared_model.h"
#include "sample_roles.h"

namespace onnxquant {
namespace {

/// What a decoder adds to the user's samples for GPTQ.
constexpr size_t kOwnTextsAdded = 16;

using Tuner = FunctionRef<Tuned(const Model&, SampleRoles&, Report&)>;

void check_request(const QuantizeRequest& request) {
  require<UsageError>(!request.quant.keep_sqnr_db || request.quant.effort != Effort::kFast,
                      "--keep-sqnr needs more passes over the samples than --effort fast makes");
  require<UsageError>(target_for(request.quant).runs_int8_cache || !request.int8_cache,
                      "only --target onnxruntime runs --kv-cache int8");
}

void trim_and_predict(Report& report, Tuned& tuned, const QuantOptions& options) {
  const std::unique_ptr<Model> whole = tuned.model->clone();
  if (const int64_t layers = compute_only_picked_rows(*tuned.model, tuned.plan)) {
    report.techniques.push_back("only the token that is read in " + counted(layers, "layer"));
  }
  predict_speed(report, *whole, tuned, options);
}

Report quantize(std::string_view command, const QuantizeRequest& request, Outputs& outputs,
                Tuner tune) {
  check_request(request);
  // A runtime that is missing is better found before the work than after.
  std::optional<Runtime> runtime;
  if (request.measure.is_wanted()) runtime.emplace(request.quant.target, request.measure.runtime);
  const PrepareOptions preparing{.keep_attention = target_for(request.quant).keeps_attention};
  const std::unique_ptr<Model> model =
      load_prepared_model(request.input, preparing, request.shapes).model;
  outputs.claim_model(request.output, *model, request.save);
  const Companions companions(*model, request.output, outputs);
  Report report = start_report(command, request, *model);
  // A pattern that selects nothing is better refused before calibration than after.
  if (!target_for(request.quant).lower) NodeSettings(*model, request.quant);
  if (request.int8_cache) check_int8_cache(*model);

  SampleRoles samples(*model, request, report);
  Tuned tuned = tune(*model, samples, report);
  report.techniques = tuned.techniques;
  report.repair = tuned.repair;
  describe_plan(report, *tuned.model, tuned.plan);
  trim_and_predict(report, tuned, request.quant);
  const std::unique_ptr<Model> source = request.rank_layers ? tuned.model->clone() : nullptr;
  emit(*tuned.model, tuned.plan);
  tuned.plan = {};
  if (request.int8_cache) {
    const int64_t layers = make_cache_int8(*tuned.model, *samples.fitted());
    report.techniques.push_back("an int8 cache in " + counted(layers, "layer"));
  }

  samples.verify(*tuned.model, source.get());
  if (runtime) samples.measure(*runtime, *tuned.model);
  conclude(report);
  if (!report.gate_missed) {
    report.output_bytes = outputs.write_model(*tuned.model, request.output, request.save);
    companions.write(outputs);
  }
  return report;
}

void describe_stored_weights(Tuned& tuned, const QuantOptions& options, Report& report) {
  const auto stored = std::ranges::count_if(
      tuned.plan.nodes, [](const NodePlan& each) { return each.has(Mode::kWeightsOnly); });
  if (stored == 0) return;
  const std::string layers = counted(stored, "layer");
  tuned.techniques.push_back(cat("int8 weights with float arithmetic on ", layers));
  if (options.weights == DataType::kUint8) {
    report.warnings.push_back(
        cat("the weights of ", layers,
            " are int8, not uint8: their arithmetic is float, so the type changes nothing"));
  }
  const auto convolutions = std::ranges::count_if(tuned.plan.layers(), [&](const NodePlan& layer) {
    return tuned.model->node(layer.node).is("Conv");
  });
  if (2 * convolutions > std::ranges::distance(tuned.plan.layers())) {
    report.warnings.emplace_back(
        "convolutions get smaller this way, but no faster; for speed, use onnxquant static with "
        "samples");
  }
}

}  // namespace

Report static_command(const QuantizeRequest& request, Outputs& outputs) {
  return quantize(
      "static", request, outputs, [&](const Model& model, SampleRoles& samples, Report& report) {
        const Target& target = target_for(request.quant);
        const std::unique_ptr<Model> lowered = lowered_model(model, target, samples.all());
        const NodeSettings checked(*lowered, request.quant);
        const Statistics statistics = request.statistics.empty()
                                          ? samples.calibrate(*lowered, coverage_for(target))
                                          : load_statistics_for(model, request.statistics);
        require(!target.takes_whole_graphs || covers_everything(statistics, *lowered),
                quote(request.statistics), " lacks ranges that ", target.name,
                " needs; calibrate with --target ", target.name, " and the same --shape");
        report.method = method_name(request.quant.ranges.method);
        report.effort = effort_name(request.quant.effort);
        report.calibration_samples = statistics.samples;
        Tuned tuned = tune_static(*lowered, statistics, samples.tuning_data(), request.quant);
        std::ranges::copy(calibration_warnings(*tuned.model, statistics, tuned.plan),
                          std::back_inserter(report.warnings));
        return tuned;
      });
}

Report dynamic_command(const QuantizeRequest& request, Outputs& outputs) {
  return quantize("dynamic", request, outputs,
                  [&](const Model& model, SampleRoles& samples, Report& report) {
                    Tuned tuned = tune_dynamic(model, samples.tuning_data(), request.quant);
                    describe_stored_weights(tuned, request.quant, report);
                    return tuned;
                  });
}

Report weights_command(const QuantizeRequest& request, Outputs& outputs) {
  check_block_options(request.quant);
  return quantize(
      "weights", request, outputs, [&](const Model& model, SampleRoles& samples, Report& report) {
        report.effort = effort_name(request.quant.effort);
        // Text of one kind would tune the weights to that kind.
        if (!report.is_own_text && request.quant.effort != Effort::kFast) {
          samples.add_own_text(kOwnTextsAdded);
        }
        return tune_weights(model, samples.tuning_data(), request.quant, request.rank_layers);
      });
}

}  // namespace onnxquant
