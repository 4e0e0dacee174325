// Internal header: not installed, and free to change.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "onnxquant/calib/range.h"
#include "onnxquant/ir/model.h"
#include "onnxquant/samples/sample_source.h"

namespace onnxquant {

/// How close one tensor of the quantized model is to the float model's.
struct OutputError {
  std::string name;
  /// Empty if it could not be measured; `note` then says why.
  std::optional<double> sqnr_db;
  /// False for a tensor that stands in for outputs that come after NMS or TopK.
  bool is_model_output = true;
  /// True for such an output, which its stand-ins answer for.
  bool is_judged_upstream = false;
  std::string note;
};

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
  /// The error that this layer adds when its input is exact.
  double local_sqnr_db = 0;
  /// The error of everything up to and including it.
  std::optional<double> cumulative_sqnr_db;
  /// The float model's name for its data input, and the range that this is quantized to.
  std::string input;
  std::optional<Range> input_range;
  std::optional<HistogramPicture> histogram;
};

struct Comparison {
  int64_t samples = 0;
  /// Whether the samples were kept out of calibration and tuning.
  bool held_out = false;
  std::vector<OutputError> outputs;
  /// The worst first.
  std::vector<LayerError> layers;
};

/// Below this an output is called poor.
constexpr double kPoorSqnrDb = 15;

enum class ComparisonDepth { kOutputs, kLayers };

/// Runs both models on the samples. `reference` is prepared; `quantized` may come from any tool.
/// A detector is compared before its NMS and TopK.
Comparison compare_models(const Model& reference, const Model& quantized,
                          const SampleSource& samples, ComparisonDepth depth);

/// The lowest SQNR among the outputs and their stand-ins. Empty if none was measured.
std::optional<double> worst_sqnr_db(const Comparison& comparison);
/// Whether every output was measured, itself or through stand-ins.
bool is_fully_verified(const Comparison& comparison);
/// Fully verified, with nothing below the level.
bool passes_gate(const Comparison& comparison, double min_sqnr_db);

}  // namespace onnxquant
