#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "onnxquant/support/atomic_file.h"

namespace onnxquant {

/// Writes zip64 without compression or time stamps.
class ZipWriter {
 public:
  explicit ZipWriter(AtomicFile& file) : file_(file) {}
  /// The member's content is `head` followed by `body`.
  void add(std::string_view name, std::string_view head, std::string_view body);
  void finish();

 private:
  AtomicFile& file_;
  std::string directory_;
  uint64_t count_ = 0;
};

}  // namespace onnxquant
