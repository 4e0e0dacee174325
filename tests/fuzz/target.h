#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string_view>

#include "onnxquant/support/error.h"
#include "onnxquant/support/log.h"
#include "onnxquant/support/parallel.h"
#include "testing/scratch_folder.h"

namespace onnxquant {

/// Refusing the input with an Error is right. Anything else that escapes is a find.
inline void unless_refused(FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    if (*error.what() == '\0') throw;
  }
}

inline int try_bytes(const uint8_t* data, size_t size, void (*use)(std::string_view)) {
  set_thread_count(1);
  set_verbosity(Verbosity::kQuiet);
  unless_refused([&] { use({reinterpret_cast<const char*>(data), size}); });
  return 0;
}

/// The path of a file with that name which holds the bytes.
inline std::string file_of(const std::string& name, std::string_view bytes) {
  static const ScratchFolder folder;
  std::string path = folder / name;
  // Some file systems flush a file that is rewritten in place.
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

}  // namespace onnxquant
