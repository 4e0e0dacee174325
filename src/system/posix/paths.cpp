#include "onnxquant/system/paths.h"

#include <sys/stat.h>

#include "native.h"

namespace onnxquant::os {

std::filesystem::path to_path(std::string_view text) { return text; }

std::string to_text(const std::filesystem::path& path) { return path.native(); }

std::filesystem::path native_path(std::string_view text) { return text; }

std::string identity_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return "";
  return std::to_string(status.st_dev) + ':' + std::to_string(status.st_ino);
}

}  // namespace onnxquant::os
