// Internal header: not installed, and free to change.
#pragma once

#include <string_view>
#include <vector>

namespace onnxquant::compute {

/// The builds of the inner loops that this CPU can run, from the slowest to the fastest.
std::vector<std::string_view> supported_isas();

/// The build in use: the one that ONNXQUANT_ISA names, or else the fastest. Throws UsageError if
/// the variable names none that is supported.
std::string_view active_isa();

/// Switches builds, while nothing is being computed. Throws UsageError for an unsupported one.
void use_isa(std::string_view name);

}  // namespace onnxquant::compute
