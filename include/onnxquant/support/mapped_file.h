// Internal header: not installed, and free to change.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace onnxquant {

/// A whole file, memory-mapped for reading.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::string_view bytes() const { return {data_, size_}; }

  /// Lets the pages of a part of bytes() leave memory. They come back when they are next read.
  void evict(std::string_view part) const;

 private:
  char* data_ = nullptr;
  size_t size_ = 0;
};

/// The same for bytes that may lie in any MappedFile. It leaves other memory alone.
void evict_if_mapped(std::string_view bytes);

}  // namespace onnxquant
