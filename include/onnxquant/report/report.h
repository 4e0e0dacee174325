// Internal header: not installed, and free to change.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "onnxquant/calib/range.h"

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

/// What became of one node.
struct NodeOutcome {
  std::string node;
  std::string op_type;
  /// Whether it is a convolution, matrix product, recurrent layer or embedding table.
  bool has_weights = false;
  bool quantized = false;
  /// For a float node: a stable code for scripts, and a phrase for people.
  std::string reason_code;
  std::string reason;
};

/// Everything that `static`, `dynamic` and `compare` say.
struct Report {
  std::string command;
  std::string input_path;
  std::string output_path;
  std::string target;
  std::string method;
  std::string effort;

  int64_t calibration_samples = 0;
  int64_t files_used = 0;
  int64_t files_skipped = 0;
  uint64_t input_bytes = 0;
  /// 0 if nothing was written.
  uint64_t output_bytes = 0;
  double seconds = 0;

  std::vector<NodeOutcome> nodes;
  /// Phrases such as "bias correction on 52 layers".
  std::vector<std::string> techniques;
  /// From the target's cost model, not from a clock.
  std::optional<double> predicted_speedup;
  std::optional<Comparison> comparison;
  std::optional<double> min_sqnr_db;
  bool gate_missed = false;
  std::vector<std::string> warnings;
};

}  // namespace onnxquant
