#pragma once

#include "onnxquant/quant/numbers/weights.h"
#include "onnxquant/quant/place/placement.h"
#include "onnxquant/samples/sample_source.h"
#include "smoothing.h"

namespace onnxquant {

/// Makes plans for one model from what tuning has learnt so far.
class Planner {
 public:
  /// With `--method auto` and `may_equalize`, equalizes the model. It and the options must outlive
  /// the planner.
  Planner(Model& model, Statistics statistics, const QuantOptions& options, bool may_equalize);

  bool has_equalized() const { return !equalized_.empty(); }

  /// Lets later plans compensate for rounding, within blocks of weights of about that size.
  void learn_covariances(const SampleSource& samples, int64_t block_size);

  /// The structure alone, which is cheap.
  Plan place(const Sensitivity& sensitivity) const;
  /// With its numbers.
  Plan plan(const Sensitivity& sensitivity);

  /// Phrases for what a plan of this planner gained from.
  std::vector<std::string> techniques(const Plan& plan) const;

 private:
  bool is_auto() const { return options_.ranges.method == Method::kAuto; }

  const Model& model_;
  Statistics statistics_;
  const QuantOptions& options_;
  RescaledRanges equalized_;
  MomentsByLayer moments_;
  std::optional<Smoother> smoother_;
};

}  // namespace onnxquant
