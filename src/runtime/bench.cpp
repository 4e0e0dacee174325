#include "onnxquant/runtime/bench.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "onnxquant/measure/quantized_layers.h"
#include "onnxquant/measure/trace.h"
#include "onnxquant/ops/operator.h"
#include "onnxquant/pattern/queries.h"
#include "onnxquant/samples/decoder_runs.h"
#include "onnxquant/support/log.h"
#include "onnxquant/system/cpu.h"

namespace onnxquant {
namespace {

constexpr size_t kMostTimedSamples = 8;
constexpr size_t kMostStudied = 128;
constexpr TimingBudget kBudget{.rounds = 9, .seconds = 2, .turn_seconds = 0.01};

Spread spread_of(std::vector<double> values) {
  std::ranges::sort(values);
  const auto at = [&](double share) { return values[std::lround(share * (values.size() - 1))]; };
  return {at(0.5), at(0.25), at(0.75)};
}

Latency latency_of(const std::vector<std::vector<double>>& rounds) {
  std::vector<double> ratios(rounds[0].size());
  std::ranges::transform(rounds[0], rounds[1], ratios.begin(), std::divides());
  return {spread_of(rounds[0]), spread_of(rounds[1]), spread_of(ratios), std::ssize(ratios)};
}

std::vector<TimeShare> shares_of(const std::vector<KernelTime>& kernels) {
  double all = 0;
  for (const KernelTime& kernel : kernels) all += kernel.seconds;
  std::vector<TimeShare> shares;
  for (const KernelTime& kernel : kernels) {
    auto found = std::ranges::find(shares, kernel.type, &TimeShare::type);
    if (found == shares.end()) found = shares.insert(found, {kernel.type});
    ++found->kernels;
    found->share += all > 0 ? kernel.seconds / all : 0;
  }
  std::ranges::stable_sort(shares, std::greater(), &TimeShare::share);
  return shares;
}

/// Tables, and weights that are only stored as integers, have no integer kernel to expect.
bool plans_integer_arithmetic(const Node& node) {
  if (!is_quantized_layer(node) || node.op_type.starts_with("Gather")) return false;
  if (!is_one_of(node, {"Conv", "ConvTranspose", "MatMul", "Gemm"})) return true;
  const Value* weight = node.input(1);
  return is_dequantized(node.input(0)) || (is_made_by(weight, "DequantizeLinear") &&
                                           weight->producer()->attributes.has("block_size"));
}

/// Of the layers in branches, only those count that this sample reaches.
int64_t count_planned_layers(const Model& model, const Feeds& feeds) {
  struct Counter : Observer {
    bool wants(const Value& /*value*/) const override { return false; }
    void on_value(const Value& /*value*/, Tensor& /*tensor*/) override {}
    bool wants_inputs(const Node& node) const override { return plans_integer_arithmetic(node); }
    void on_inputs(const Node& node, std::span<Datum> /*inputs*/) override { layers.insert(&node); }

    std::set<const Node*> layers;
  } counter;
  bool has_inner_layers = false;
  model.graph().for_each_node([&](const Node& node) {
    if (!plans_integer_arithmetic(node)) return;
    has_inner_layers |= node.graph().parent() != nullptr;
    if (!node.graph().parent()) counter.layers.insert(&node);
  });
  if (has_inner_layers) Executor(model).run(feeds, &counter);
  return std::ssize(counter.layers);
}

/// Both files, loaded.
class Contest {
 public:
  Contest(Runtime& runtime, const Contestant& reference, const Contestant& quantized)
      : runtime_(runtime),
        contestants_{&reference, &quantized},
        sessions_{runtime.load(reference.file), runtime.load(quantized.file)} {}

  Latency time(std::span<const Feeds> samples) {
    return latency_of(runtime_.time(sessions_, samples, kBudget));
  }

  /// A file gives only its outputs, so inner values come from a copy that returns them too.
  Engine::Run open(const Model& model, const std::vector<const Value*>& inner) {
    const size_t index = &model == &contestants_[0]->model ? 0 : 1;
    const std::unique_ptr<Model> copy = model.clone();
    for (const Value* value : inner) {
      copy->graph().add_output(copy->value(value->id()),
                               {value->name(), {.element = value->type.element}});
    }
    const std::string& label = contestants_[index]->file.label;
    const Runtime::Session session =
        inner.empty() ? sessions_[index] : runtime_.load(runtime_.save(*copy, label));
    return [this, session, slots = copy->graph().output_slots](const Feeds& feeds) {
      const Feeds outputs = runtime_.run(session, feeds);
      std::vector<std::optional<Datum>> results(slots.size());
      for (size_t i = 0; i < slots.size(); ++i) {
        if (outputs.contains(slots[i].name)) results[i] = outputs.at(slots[i].name);
      }
      return results;
    };
  }

 private:
  Runtime& runtime_;
  std::vector<const Contestant*> contestants_;
  std::vector<Runtime::Session> sessions_;
};

}  // namespace

Measurement measure_in(Runtime& runtime, const Contestant& reference, const Contestant& quantized,
                       const SampleSource& samples, Subset judged,
                       const std::vector<MetricChoice>& metrics) {
  Measurement found{runtime.name(), runtime.version(), this_cpu().describe(), runtime.threads(),
                    runtime.counts_cpu_time()};
  Contest contest(runtime, reference, quantized);
  const Engine engine{std::bind_front(&Contest::open, &contest)};
  const Judge judge(reference.model, samples, spread_indices(samples.size(), kMostStudied), metrics,
                    &engine);
  found.comparison = compare_models(judge, quantized.model, judged, nullptr);

  const std::optional<DecoderRuns> runs = decoder_runs(reference.model);
  std::vector<Feeds> timed;
  if (runs) timed.push_back(runs->step);
  for (const size_t place : spread_indices(runs ? 0 : judged.size(), kMostTimedSamples)) {
    timed.push_back(samples.load(judged[place]));
  }
  found.latency = contest.time(timed);
  try {
    if (runs && runs->prompt) found.prompt = contest.time({&*runs->prompt, 1});
  } catch (const Refusal& refusal) {
    // A file that was exported for single steps need not say so.
    log_debug(refusal.what());
  }

  const std::vector<KernelTime> kernels = runtime.kernels(quantized.file, timed[0]);
  found.quantized_time = shares_of(kernels);
  found.float_time = shares_of(runtime.kernels(reference.file, timed[0]));
  found.planned_layers = count_planned_layers(quantized.model, timed[0]);
  found.integer_layers = std::min<int64_t>(
      std::ranges::count(kernels, true, &KernelTime::is_integer_layer), found.planned_layers);
  return found;
}

}  // namespace onnxquant
