// Internal header: not installed, and free to change.
#pragma once

#include <string>

#include "onnxquant/report/report.h"

namespace onnxquant {

/// The few lines that a command prints.
std::string summary_text(const Report& report);

}  // namespace onnxquant
