#pragma once

#include <vector>

#include "onnxquant/measure/trace.h"
#include "onnxquant/quant/plan/plan.h"
#include "onnxquant/samples/sample_source.h"

namespace onnxquant {

/// Noise over signal at a model's probes.
struct Noise {
  double worst_sqnr_db() const;

  double mean = 0;
  double worst = 0;
};

/// A few samples and what the float model makes of them, to measure changes against.
class Trial {
 public:
  /// The model must outlive the trial, unchanged.
  Trial(const Model& model, const SampleSource& samples, size_t most_samples);

  const Model& model() const { return model_; }
  size_t size() const { return samples_.size(); }

  /// Of the float model under an observer, which is called from several threads.
  Noise noise_with(Observer& observer) const { return run(tracer_, &observer); }
  Noise noise_of(const Model& other) const { return run(Tracer(other, probes_), nullptr); }
  /// Of the model that a plan, with its numbers, makes.
  Noise noise_of(const Plan& plan) const;

 private:
  Noise run(const Tracer& tracer, Observer* observer) const;

  const Model& model_;
  Probes probes_;
  Tracer tracer_;
  std::vector<Feeds> samples_;
  std::vector<Trace> references_;
};

}  // namespace onnxquant
