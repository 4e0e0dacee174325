// Internal header: not installed, and free to change.
#pragma once

#include <string>
#include <string_view>

#include "onnxquant/system/file.h"

namespace onnxquant {

/// A whole file, memory-mapped for reading.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path);
  explicit MappedFile(const os::Handle& file);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::string_view bytes() const { return bytes_; }

 private:
  void map(const os::Handle& file);

  std::string_view bytes_;
};

/// Lets the pages of bytes that lie in a MappedFile leave memory, until they are next read. It
/// leaves other memory alone.
void evict_if_mapped(std::string_view bytes);

}  // namespace onnxquant
