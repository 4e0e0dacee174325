// A model that the executor runs must also quantize, and the result must load and run.
#include <cstdlib>
#include <cstring>

#include "made_up_sample.h"
#include "mutate_model.h"
#include "onnxquant/calib/calibrate.h"
#include "onnxquant/exec/executor.h"
#include "onnxquant/io/model_file.h"
#include "onnxquant/measure/comparison.h"
#include "onnxquant/passes/prepare.h"
#include "onnxquant/quant/emit/emit.h"
#include "onnxquant/quant/targets/targets.h"
#include "onnxquant/quant/tune/tuning.h"
#include "onnxquant/shape/inference.h"
#include "target.h"

namespace onnxquant {
namespace {

void check_result(const Judge& judge, Model& quantized, const Plan& plan, Subset all) {
  emit(quantized, plan);
  const std::string path = file_of("out.onnx", "");
  save_model(quantized, path);
  const std::unique_ptr<Model> saved = load_model(path);
  infer_shapes(*saved);
  compare_models(judge, *saved, all, &judge.model());
}

/// The options vary with the file's size, so that mutations reach them all.
void quantize(const Model& model, const Statistics& statistics,
              const std::shared_ptr<const SampleSource>& samples, size_t size) {
  QuantOptions options{.target = std::string(all_targets()[size % all_targets().size()].name),
                       .per_channel = size % 5 != 0};
  if (size % 7 == 0) options.keep_sqnr_db = 60;
  if (size % 2 == 0 && target_for(options).computes_in_half)
    options.float_type = DataType::kFloat16;
  const std::vector<size_t> all = spread_indices(samples->size(), samples->size());
  const Judge judge(model, *samples, all);
  const TuningData data{samples, &judge, all};
  const TuningData data_or_none = size % 3 == 0 ? data : TuningData{};
  for (const Tuned& tuned :
       {tune_static(model, statistics, data, options), tune_dynamic(model, data_or_none, {}),
        tune_weights(model, data_or_none, {}, true)}) {
    check_result(judge, *tuned.model, tuned.plan, all);
  }
}

void use_model(std::string_view bytes) {
  const std::unique_ptr<Model> model = load_model(file_of("model.onnx", bytes));
  prepare(*model);
  const auto samples = samples_of({made_up_sample(*model, 0), made_up_sample(*model, 1)});
  bool runs_whole = true;
  for (size_t index = 0; index < samples->size(); ++index) {
    for (const auto& result : Executor(*model).run(samples->load(index)))
      runs_whole &= result.has_value();
  }
  const Statistics statistics = calibrate(*model, *samples);
  try {
    quantize(*model, statistics, samples, bytes.size());
  } catch (const Error& error) {
    // A node that never ran may be malformed.
    if (!runs_whole || std::strstr(error.what(), "over the limit")) return;
    log_error(error.what());
    std::abort();
  }
}

}  // namespace
}  // namespace onnxquant

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return onnxquant::try_bytes(data, size, onnxquant::use_model);
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  return onnxquant::mutate_model(data, size, most, seed);
}
