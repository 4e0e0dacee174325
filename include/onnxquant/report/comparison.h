// Internal header: not installed, and free to change.
#pragma once

#include <optional>

#include "onnxquant/ir/model.h"
#include "onnxquant/report/report.h"
#include "onnxquant/samples/sample_source.h"

namespace onnxquant {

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
