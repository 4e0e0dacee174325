// Internal header: not installed, and free to change.
#pragma once

#include <string>
#include <vector>

#include "onnxquant/report/report.h"

namespace onnxquant {

/// The few lines that a command prints.
std::string summary_text(const Report& report);

/// Why the gate was missed.
std::string gate_text(const Report& report);

/// Warnings about outputs that are poor or were not measured.
std::vector<std::string> comparison_warnings(const Comparison& comparison);

enum class Verdict { kGood, kPoor, kNotVerified, kGateMissed };
Verdict verdict_of(const Report& report);

}  // namespace onnxquant
