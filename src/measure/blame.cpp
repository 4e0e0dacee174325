// A layer's own error says little about its harm: what it clips may be cut off by the next
// activation, and a small error before a head may move every score. So layers are put into the
// float model, in ever smaller runs, and blamed for the noise that the tasks then see.
#include "blame.h"

#include <algorithm>
#include <cmath>

#include "layer_meter.h"

namespace onnxquant {
namespace {

/// In multiplications, for the search. Measuring each layer's own error gets a quarter as much.
constexpr double kWork = 1e11;
constexpr double kFewestRuns = 4;
constexpr double kMostRuns = 96;
constexpr size_t kMostMetered = 16;
constexpr size_t kHistogramValues = 1 << 16;
/// A run of layers with less than this share of the noise is not worth splitting.
constexpr double kNegligibleShare = 0.02;

/// Replaces the float model's tensors with what some quantized layers make of their inputs.
class Substitution : public SegmentRunner {
 public:
  using SegmentRunner::SegmentRunner;

 private:
  void on_segment(size_t /*index*/, Tensor& exact, const Tensor& quantized,
                  const Tensor& /*input*/) override {
    if (quantized.shape() == exact.shape() && is_floating(quantized.type())) {
      exact = quantized.cast(exact.type());
    }
  }
};

struct Run {
  size_t size() const { return end - begin; }

  size_t begin = 0;
  size_t end = 0;
  double noise = 0;
};

/// Halves the most promising run until the tests are spent.
std::vector<Run> search(const Judge& judge, const Model& source, std::span<const Segment> segments,
                        Subset subset, int64_t tests) {
  Progress progress("Blaming layers", tests);
  const auto test = [&](size_t begin, size_t end) {
    Run run{begin, end};
    for (size_t place = 0; place < subset.size(); ++place) {
      Substitution substitution(segments.subspan(begin, end - begin));
      run.noise += judge.noise(source, subset.subspan(place, 1), &substitution);
    }
    progress.advance();
    return run;
  };
  std::vector<Run> runs{{0, segments.size(), 1}};
  for (; tests >= 2; tests -= 2) {
    double total = 0;
    for (const Run& run : runs) total += run.noise;
    const auto promise = [&](const Run& run) {
      const bool is_done = run.size() == 1 || run.noise <= kNegligibleShare * total;
      return is_done ? 0 : run.noise / std::sqrt(run.size());
    };
    Run& next = *std::ranges::max_element(runs, {}, promise);
    if (promise(next) == 0) break;
    const Run second = test(next.begin + next.size() / 2, next.end);
    next = test(next.begin, second.begin);
    runs.push_back(second);
  }
  return runs;
}

/// The layers of a run that was not split share its noise by their own errors.
void share_out(const std::vector<Run>& runs, std::vector<LayerError>& layers) {
  const auto own_noise = [&](size_t i) { return std::pow(10, -layers[i].local_sqnr_db / 10); };
  double total = 0;
  for (const Run& run : runs) total += run.noise;
  for (const Run& run : runs) {
    double own = 0;
    for (size_t i = run.begin; i < run.end; ++i) own += own_noise(i);
    for (size_t i = run.begin; i < run.end && total > 0; ++i) {
      layers[i].blame = run.noise / total * own_noise(i) / own;
    }
  }
}

std::vector<LayerMeasurement> meter_layers(const Judge& judge, const Model& source,
                                           const Model& quantized,
                                           const std::vector<Segment>& segments, Subset subset) {
  const Probes probes = find_probes(source);
  const Tracer reference(source, probes);
  const Tracer candidate(quantized, probes);
  std::vector<std::vector<LayerMeasurement>> each(subset.size());
  reference.executor().for_each_sample(subset.size(), [&](size_t place) {
    const Feeds feeds = judge.samples().load(subset[place]);
    LayerMeter meter(segments, kHistogramValues / subset.size());
    const Trace expected = reference.run(feeds, nullptr, &meter);
    meter.switch_to_quantized_run();
    candidate.run(feeds, &expected, &meter);
    each[place] = meter.measurements();
  });
  for (size_t place = 1; place < each.size(); ++place) {
    for (size_t i = 0; i < segments.size(); ++i) each[0][i].merge(each[place][i]);
  }
  return std::move(each[0]);
}

}  // namespace

std::vector<LayerError> blame_layers(const Judge& judge, const Model& source,
                                     const Model& quantized, std::vector<SampleScore> samples) {
  const std::vector<Segment> found = find_segments(source, quantized);
  if (found.empty()) return {};
  // The noisiest samples are those with something to lose.
  std::ranges::stable_sort(samples, std::greater(), &SampleScore::noise);
  const double runs = std::clamp(kWork / judge.work_per_sample(), kFewestRuns, kMostRuns);
  const size_t count = std::clamp<size_t>(static_cast<size_t>(runs / 8), 1, kMostMetered);
  std::vector<size_t> subset;
  for (size_t i = 0; i < std::min(count, samples.size()); ++i) subset.push_back(samples[i].index);

  const std::vector<LayerMeasurement> measurements =
      meter_layers(judge, source, quantized, found, subset);
  std::vector<Segment> segments;
  std::vector<LayerError> layers;
  for (size_t i = 0; i < found.size(); ++i) {
    if (!measurements[i].local.sqnr_db()) continue;
    segments.push_back(found[i]);
    layers.push_back(describe_layer(found[i], measurements[i]));
    layers.back().position = std::ssize(layers) - 1;
  }
  if (layers.empty()) return {};
  // A few layers can each be tried on several samples.
  const auto tried = static_cast<size_t>(runs / std::min<double>(2 * layers.size(), kMostRuns / 2));
  subset.resize(std::clamp<size_t>(tried, 1, subset.size()));
  share_out(search(judge, source, segments, subset, static_cast<int64_t>(runs / subset.size())),
            layers);
  std::ranges::stable_sort(layers, {}, [](const LayerError& layer) {
    return std::pair(-layer.blame, layer.local_sqnr_db);
  });
  return layers;
}

}  // namespace onnxquant
