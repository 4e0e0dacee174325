#include "onnxquant/measure/comparison.h"

#include <algorithm>

#include "layer_meter.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/progress.h"

namespace onnxquant {
namespace {

/// Measurements are added up in the samples' order, so those of a batch wait for each other.
constexpr size_t kBatchSamples = 128;
constexpr size_t kHistogramValues = 1 << 16;

struct Measurements {
  std::vector<ErrorEnergy> probes;
  /// Whether the float model gave that probe at all.
  std::vector<bool> was_computed;
  std::vector<LayerMeasurement> layers;

  void merge(const Measurements& other) {
    for (size_t i = 0; i < probes.size(); ++i) {
      probes[i] += other.probes[i];
      was_computed[i] = was_computed[i] || other.was_computed[i];
    }
    for (size_t i = 0; i < layers.size(); ++i) layers[i].merge(other.layers[i]);
  }
};

class PairedRun {
 public:
  PairedRun(const Model& reference, const Model& quantized, const Probes& probes,
            const std::vector<Segment>& segments)
      : reference_(reference, probes),
        quantized_(quantized, probes),
        probe_count_(probes.judged.size()),
        segments_(segments) {}

  Measurements measure(const SampleSource& samples) const {
    Measurements total{std::vector<ErrorEnergy>(probe_count_), std::vector<bool>(probe_count_),
                       std::vector<LayerMeasurement>(segments_.size())};
    Progress progress("Comparing", static_cast<int64_t>(samples.size()));
    for (size_t first = 0; first < samples.size(); first += kBatchSamples) {
      std::vector<Measurements> batch(std::min(kBatchSamples, samples.size() - first));
      reference_.executor().for_each_sample(batch.size(), [&](size_t offset) {
        batch[offset] = measure_sample(samples, first + offset);
        progress.advance();
      });
      for (const Measurements& sample : batch) total.merge(sample);
    }
    return total;
  }

 private:
  Measurements measure_sample(const SampleSource& samples, size_t index) const {
    const Feeds feeds = samples.load(index);
    LayerMeter meter(segments_, std::max<size_t>(kHistogramValues / samples.size(), 1));
    const char* running = "float";
    try {
      const Trace expected = reference_.run(feeds, nullptr, &meter);
      meter.switch_to_quantized_run();
      running = "quantized";
      Measurements result{trace_errors(expected, quantized_.run(feeds, &expected, &meter))};
      for (const auto& tensors : expected.judged) result.was_computed.push_back(!tensors.empty());
      result.layers = meter.measurements();
      return result;
    } catch (const Error& error) {
      fail("the ", running, " model fails on ", quote(samples.label(index)), ": ", error.what(),
           samples.advice());
    }
  }

  Tracer reference_;
  Tracer quantized_;
  size_t probe_count_;
  const std::vector<Segment>& segments_;
};

OutputError judge_output(const Probe& probe, const ErrorEnergy& error, bool was_computed) {
  OutputError result{probe.name};
  if (!was_computed) {
    result.note = "it comes after an operator that cannot be run";
  } else if (error.mismatches > 0) {
    result.note = "the quantized model lacks it, or gives it another shape";
  } else if (error.sqnr_db()) {
    result.sqnr_db = error.sqnr_db();
    if (probe.follows_selection) result.note = "with the float model's selections";
  } else {
    result.is_judged_upstream = true;
    result.note = "it holds no floats on these samples";
  }
  return result;
}

void require_same_outputs(const Graph& reference, const Graph& quantized) {
  const auto positions = output_positions(quantized);
  for (const OutputSlot& slot : reference.output_slots) {
    require(positions.contains(slot.name), "the quantized model has no output ", quote(slot.name),
            "; was it made from this float model?");
  }
}

}  // namespace

Comparison compare_models(const Model& reference, const Model& quantized,
                          const SampleSource& samples, ComparisonDepth depth) {
  require_same_outputs(reference.graph(), quantized.graph());
  const Probes probes = find_probes(reference);
  const std::vector<Segment> segments = depth == ComparisonDepth::kLayers
                                            ? find_segments(reference, quantized)
                                            : std::vector<Segment>();
  const Measurements total = PairedRun(reference, quantized, probes, segments).measure(samples);

  Comparison comparison{static_cast<int64_t>(samples.size())};
  for (size_t i = 0; i < probes.judged.size(); ++i) {
    const Probe& probe = probes.judged[i];
    const ErrorEnergy& error = total.probes[i];
    if (probe.is_model_output) {
      comparison.outputs.push_back(judge_output(probe, error, total.was_computed[i]));
    } else if (error.sqnr_db()) {
      comparison.outputs.push_back({.name = probe.name,
                                    .sqnr_db = error.sqnr_db(),
                                    .is_model_output = false,
                                    .note = cat("read by ", probe.reader)});
    }
  }
  comparison.layers = rank_layers(segments, total.layers);
  return comparison;
}

std::optional<double> worst_sqnr_db(const Comparison& comparison) {
  std::optional<double> worst;
  for (const OutputError& output : comparison.outputs) {
    if (output.sqnr_db && (!worst || *output.sqnr_db < *worst)) worst = output.sqnr_db;
  }
  return worst;
}

bool is_fully_verified(const Comparison& comparison) {
  return worst_sqnr_db(comparison) &&
         std::ranges::all_of(comparison.outputs, [](const OutputError& output) {
           return output.sqnr_db || output.is_judged_upstream;
         });
}

bool passes_gate(const Comparison& comparison, double min_sqnr_db) {
  return is_fully_verified(comparison) && *worst_sqnr_db(comparison) >= min_sqnr_db;
}

}  // namespace onnxquant
