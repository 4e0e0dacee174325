#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

struct zip;
struct zip_file;

namespace onnxquant {

struct ZipMember {
  std::string name;
  uint64_t index = 0;
  uint64_t size = 0;
  bool is_compressed = false;
};

/// A zip archive, read through libzip.
class ZipReader {
 public:
  explicit ZipReader(const std::string& path);

  const std::vector<ZipMember>& members() const { return members_; }

 private:
  friend class ZipStream;

  std::unique_ptr<zip, void (*)(zip*)> archive_;
  std::vector<ZipMember> members_;
  mutable std::mutex mutex_;
};

/// The content of one member. An archive has one stream at a time, so other threads wait.
class ZipStream {
 public:
  ZipStream(const ZipReader& reader, const ZipMember& member);

  /// Only in a member that is not compressed.
  void seek(uint64_t offset);
  /// Throws unless it can fill `to`.
  void read(std::span<char> to);
  /// Once all has been read from the start, throws if the checksum is wrong.
  void finish();

 private:
  [[noreturn]] void fail_to_read() const;

  std::lock_guard<std::mutex> lock_;
  std::unique_ptr<zip_file, int (*)(zip_file*)> file_;
};

}  // namespace onnxquant
