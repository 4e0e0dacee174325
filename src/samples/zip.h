#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "onnxquant/support/atomic_file.h"
#include "onnxquant/support/function_ref.h"

namespace onnxquant {

/// A member of a zip archive, where it lies in the archive's bytes. Zip libraries hide that place,
/// and one sample of a large stacked array cannot be read cheaply without it.
struct ZipEntry {
  std::string name;
  std::string_view stored;
  bool is_deflated = false;
  uint64_t size = 0;
  uint32_t crc = 0;
};

std::vector<ZipEntry> list_zip(std::string_view archive);

/// Hands over the first `most` bytes in pieces. Checks the CRC if that is all of them.
void extract(const ZipEntry& entry, uint64_t most, FunctionRef<void(std::string_view)> consume);
/// Of an uncompressed member. `done` gets each piece once it is read.
void check_crc(const ZipEntry& entry, FunctionRef<void(std::string_view)> done);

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
