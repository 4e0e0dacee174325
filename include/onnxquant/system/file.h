// Internal header: not installed, and free to change.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace onnxquant::os {

/// A descriptor or a Windows handle, which is closed with this.
class Handle {
 public:
  static constexpr intptr_t kNone = -1;

  explicit Handle(intptr_t value = kNone) : value_(value) {}
  Handle(Handle&& other) noexcept : value_(other.release()) {}
  Handle& operator=(Handle other) noexcept {
    std::swap(value_, other.value_);
    return *this;
  }
  ~Handle();

  explicit operator bool() const { return value_ != kNone; }
  intptr_t get() const { return value_; }
  intptr_t release() { return std::exchange(value_, kNone); }

 private:
  intptr_t value_;
};

/// Refuses all but a regular file.
Handle open_to_read(const std::string& path);
/// Unbuffered.
void write(const Handle& file, std::string_view bytes);
/// Waits until the bytes are on the disk.
void sync(const Handle& file);

/// The whole file, for reading. It stays mapped when the handle is closed.
std::string_view map(const Handle& file);
void unmap(std::string_view mapping);
/// Lets the pages of a part of a mapping leave memory. They come back when they are next read.
void evict(std::string_view part);

std::string temporary_folder();
/// One that goes with its handles and mappings, however the process ends.
Handle create_scratch_file(const std::string& path);

/// A file to put in the place of `target`, with its permissions; it fails if that is ruled out.
/// Where the system allows it, nothing is left of it, even by a kill, unless it is kept.
Handle create_draft(const std::string& path, const std::string& target);
/// Closes the draft, which then stands under the `path` that it was created with.
void keep_draft(Handle draft, const std::string& path);
/// Renames in one step. True if an earlier file at `to` now has the name `from`, so that the same
/// call undoes this one; not every file system can do that.
bool replace_file(const std::string& from, const std::string& to);

/// How many files may be open at once, after asking for as many as possible.
size_t most_open_files();

/// Waits until no other process has it. The file exists only meanwhile. Where nothing can be
/// locked, it returns at once.
class FileLock {
 public:
  explicit FileLock(std::string path);
  ~FileLock();
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

 private:
  std::string path_;
  Handle file_;
};

}  // namespace onnxquant::os
