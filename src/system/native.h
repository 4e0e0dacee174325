// What each system gives to the code that all of them share.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace onnxquant::os {

std::filesystem::path to_path(std::string_view text);
std::string to_text(const std::filesystem::path& path);
/// In the form that the system's calls take.
std::filesystem::path native_path(std::string_view text);

}  // namespace onnxquant::os
