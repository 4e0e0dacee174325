#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "onnxquant/support/error.h"

namespace onnxquant {

static_assert(std::endian::native == std::endian::little);

/// Throws rather than read past the end.
inline std::string_view slice(std::string_view bytes, uint64_t offset, uint64_t size) {
  require(offset <= bytes.size() && size <= bytes.size() - offset,
          "the file is cut short or damaged");
  return bytes.substr(offset, size);
}

/// A little-endian number of `size` bytes.
inline uint64_t read_number(std::string_view bytes, uint64_t offset, size_t size) {
  uint64_t number = 0;
  std::memcpy(&number, slice(bytes, offset, size).data(), size);
  return number;
}

inline void append_number(std::string& bytes, uint64_t number, size_t size) {
  bytes.append(reinterpret_cast<const char*>(&number), size);
}

}  // namespace onnxquant
