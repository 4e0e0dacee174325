// Internal header: not installed, and free to change.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "onnxquant/support/function_ref.h"
#include "onnxquant/system/file.h"

namespace onnxquant {

/// A file that appears under its name whole or not at all. Where the system allows it, even a
/// kill before commit() leaves nothing behind.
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
  /// Frees the handle, at the price of a temporary name.
  void close();
  void commit();
  /// Undoes commit(), where the file system can exchange two files.
  void revert();

 private:
  void attempt(FunctionRef<void()> step) const;

  std::string path_;
  std::string draft_path_;
  os::Handle draft_;
  bool is_new_ = false;
  /// After the commit, it is the earlier file that has the draft's name.
  bool has_earlier_ = false;
  uint64_t size_ = 0;
};

void write_file(const std::string& path, std::string_view bytes);

}  // namespace onnxquant
