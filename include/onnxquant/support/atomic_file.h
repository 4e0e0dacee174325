// Internal header: not installed, and free to change.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace onnxquant {

/// A file that appears under its name whole or not at all. Until commit() it has no name where
/// the file system allows that, so even a kill leaves nothing behind.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  /// Unbuffered.
  void write(std::string_view bytes);
  uint64_t size() const { return size_; }
  const std::string& path() const { return path_; }
  /// Waits until the bytes are on the disk.
  void sync() const;
  /// Frees the descriptor, at the price of a temporary name.
  void close();
  void commit();
  /// Undoes commit(), where the file system can exchange two files.
  void revert();

 private:
  [[noreturn]] void fail_with_errno() const;

  std::string path_;
  std::string temporary_path_;
  /// After an exchange, it is the earlier file that has this name.
  bool has_temporary_name_ = false;
  bool is_new_ = false;
  int descriptor_ = -1;
  uint64_t size_ = 0;
};

void write_file(const std::string& path, std::string_view bytes);

}  // namespace onnxquant
