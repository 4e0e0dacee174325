#pragma once

#include <cstdint>
#include <string_view>

#include "onnxquant/support/error.h"

namespace onnxquant {

/// Refusing the bytes with an Error is right. Anything else that escapes is a find.
inline int try_bytes(const uint8_t* data, size_t size, void (*use)(std::string_view)) {
  try {
    use({reinterpret_cast<const char*>(data), size});
  } catch (const Error& error) {
    if (*error.what() == '\0') throw;
  }
  return 0;
}

}  // namespace onnxquant
