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
  void commit();

 private:
  [[noreturn]] void fail_with_errno() const;

  std::string path_;
  std::string temporary_path_;
  bool has_temporary_name_ = false;
  int descriptor_ = -1;
  uint64_t size_ = 0;
};

void write_file(const std::string& path, std::string_view bytes);

/// Throws if they are one file, under whatever names.
void check_not_input(const std::string& output, const std::string& input);

/// Fails now, before long work, if `output` cannot be written or is the same file as `input`.
void check_output_path(const std::string& output, const std::string& input);

}  // namespace onnxquant
