// Internal header: not installed, and free to change.
#pragma once

#include <string>

#include "onnxquant/report/report.h"

namespace onnxquant {

/// Once the comparison is in the report, or none will be: decides the gate, adds the doubts that
/// the comparison leaves, and warns of every doubt and of a poor result.
void conclude(Report& report);

enum class Verdict { kGood, kPoor, kNotVerified, kGateMissed };
Verdict verdict_of(const Report& report);
/// "good: 97.8% +/- 0.6 (same class), simulated on 8 held-out samples".
std::string verdict_text(const Report& report);

/// Why the gate was missed.
std::string gate_text(const Report& report);

}  // namespace onnxquant
