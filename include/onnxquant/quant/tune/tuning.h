// Internal header: not installed, and free to change.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "onnxquant/calib/statistics.h"
#include "onnxquant/ir/model.h"
#include "onnxquant/quant/plan/options.h"
#include "onnxquant/quant/plan/plan.h"
#include "onnxquant/samples/sample_source.h"

namespace onnxquant {

struct Tuned {
  /// A float model that computes what the given one does, perhaps with channels rescaled.
  std::unique_ptr<Model> model;
  /// For that model, with all its numbers.
  Plan plan;
  /// Phrases such as "bias correction on 52 layers".
  std::vector<std::string> techniques;
  std::vector<std::string> warnings;
};

/// Places a prepared model and finds the plan's numbers. Without samples, or with the least effort,
/// the result depends on the statistics alone.
Tuned tune(const Model& model, const Statistics& statistics, const SampleSource* samples,
           const QuantOptions& options);

/// Roughly what running an average calibration sample costs, in multiplications. Tuning is
/// rationed by this and never by the clock, so that results repeat.
double work_per_sample(const Model& model, const Statistics& statistics);

}  // namespace onnxquant
