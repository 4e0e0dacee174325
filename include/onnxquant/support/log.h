// Internal header: not installed, and free to change.
#pragma once

#include <string_view>

namespace onnxquant {

enum class Verbosity { kQuiet, kNormal, kVerbose };

/// Quiet keeps warnings and errors. Everything goes to stderr.
void set_verbosity(Verbosity verbosity);
Verbosity verbosity();

void log_debug(std::string_view message);
void log_info(std::string_view message);
void log_warning(std::string_view message);
void log_error(std::string_view message);

}  // namespace onnxquant
