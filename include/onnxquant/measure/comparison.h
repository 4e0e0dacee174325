// Internal header: not installed, and free to change.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "onnxquant/calib/range.h"
#include "onnxquant/measure/judge.h"

namespace onnxquant {

struct HistogramPicture {
  Range observed;
  Range chosen;
  /// Equal bins over `observed`.
  std::vector<double> counts;
};

/// The error at one quantized layer.
struct LayerError {
  std::string node;
  std::string op_type;
  /// Among the ranked layers, in execution order from 0.
  int64_t position = 0;
  /// Its share, from 0 to 1, of the noise that the layers cause where the tasks are sensitive.
  double blame = 0;
  /// The error that this layer adds when its input is exact.
  double local_sqnr_db = 0;
  /// The error of everything up to and including it.
  std::optional<double> cumulative_sqnr_db;
  /// The float model's name for its data input, and the range that this is quantized to.
  std::string input;
  std::optional<Range> input_range;
  std::optional<HistogramPicture> histogram;
};

/// An assessment with what a report adds to it.
struct Comparison : Assessment {
  /// Whether the samples were kept out of calibration and tuning.
  bool held_out = false;
  std::string worst_sample_label;
  /// The most to blame first.
  std::vector<LayerError> layers;
};

/// `quantized` may come from any tool. The subset must not be empty. Layers are blamed if there is
/// a `source`: the float model that it was written from, which may be the judge's with channels
/// rescaled.
Comparison compare_models(const Judge& judge, const Model& quantized, Subset subset,
                          const Model* source);

}  // namespace onnxquant
