// Internal header: not installed, and free to change.
#pragma once

#include <string>
#include <string_view>

#include "onnxquant/pipeline/settings.h"

namespace onnxquant {

/// Applies a config file's text. `path` names it in errors, and relative paths in it start from
/// its folder.
void apply_config(std::string_view text, const std::string& path, Settings& settings);

}  // namespace onnxquant
