// Internal header: not installed, and free to change.
#pragma once

#include <string_view>

namespace onnxquant {

std::string_view version();

}  // namespace onnxquant
