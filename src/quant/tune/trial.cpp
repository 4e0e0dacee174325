#include "trial.h"

#include <algorithm>
#include <cmath>

#include "onnxquant/quant/emit/emit.h"

namespace onnxquant {

double Noise::worst_sqnr_db() const { return -10 * std::log10(std::max(worst, 1e-20)); }

Trial::Trial(const Model& model, const SampleSource& samples, size_t most_samples)
    : model_(model), probes_(find_probes(model)), tracer_(model, probes_) {
  for (const size_t index : spread_indices(samples.size(), most_samples)) {
    samples_.push_back(samples.load(index));
  }
  references_.resize(size());
  tracer_.executor().for_each_sample(
      size(), [&](size_t index) { references_[index] = tracer_.run(samples_[index]); });
}

Noise Trial::noise_of(const Plan& plan) const {
  const std::unique_ptr<Model> quantized = model_.clone();
  emit(*quantized, plan);
  return noise_of(*quantized);
}

Noise Trial::run(const Tracer& tracer, Observer* observer) const {
  std::vector<std::vector<ErrorEnergy>> errors(size());
  tracer_.executor().for_each_sample(size(), [&](size_t index) {
    const Trace& reference = references_[index];
    errors[index] = trace_errors(reference, tracer.run(samples_[index], &reference, observer));
  });

  // An output that is ruined must not hide what happens to the others.
  constexpr double kRuined = 100;
  Noise noise;
  for (size_t probe = 0; probe < probes_.judged.size(); ++probe) {
    ErrorEnergy total;
    for (const std::vector<ErrorEnergy>& sample : errors) total += sample[probe];
    if (total.signal == 0) continue;
    const double ratio = std::min(total.noise / total.signal, kRuined);
    noise.mean += ratio / static_cast<double>(probes_.judged.size());
    noise.worst = std::max(noise.worst, ratio);
  }
  return noise;
}

}  // namespace onnxquant
