#include "onnxquant/support/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <random>
#include <utility>

#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

std::string folder_of(const std::string& path) {
  const std::filesystem::path parent = std::filesystem::path(path).parent_path();
  return parent.empty() ? "." : parent.string();
}

std::string descriptor_path(int descriptor) { return cat("/proc/self/fd/", descriptor); }

bool exchange_files(const std::string& a, const std::string& b) {
  return renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE) == 0;
}

}  // namespace

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  require(!path_.empty(), "the output's path is empty");
  struct stat existing{};
  const bool exists = stat(path_.c_str(), &existing) == 0;
  if (!exists && errno == ENAMETOOLONG) fail_with_errno();
  require(!exists || S_ISREG(existing.st_mode), "cannot write ", quote(path_), ": it is ",
          S_ISDIR(existing.st_mode) ? "a folder" : "not a regular file");

  // Not the process id, which is the same in every container.
  static const unsigned kProcess = std::random_device()();
  static std::atomic<int> serial = 0;
  const std::string folder = folder_of(path_);
  temporary_path_ = cat(folder, "/.onnxquant-", kProcess, '-', serial++, ".partial");
  constexpr mode_t kMode = 0666;
  if (access("/proc/self/fd", F_OK) == 0) {
    descriptor_ = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kMode);
  }
  if (descriptor_ < 0) {
    descriptor_ = open(temporary_path_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kMode);
    if (descriptor_ < 0) fail_with_errno();
    has_temporary_name_ = true;
  }
  if (exists) fchmod(descriptor_, existing.st_mode & 0777);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (has_temporary_name_) unlink(temporary_path_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  size_ += bytes.size();
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_with_errno();
    if (written > 0) bytes.remove_prefix(written);
  }
}

void AtomicFile::sync() const {
  if (descriptor_ >= 0 && fsync(descriptor_) != 0) fail_with_errno();
}

void AtomicFile::close() {
  if (descriptor_ < 0) return;
  sync();
  if (!has_temporary_name_) {
    if (linkat(AT_FDCWD, descriptor_path(descriptor_).c_str(), AT_FDCWD, temporary_path_.c_str(),
               AT_SYMLINK_FOLLOW) != 0) {
      fail_with_errno();
    }
    has_temporary_name_ = true;
  }
  if (::close(std::exchange(descriptor_, -1)) != 0) fail_with_errno();
}

void AtomicFile::commit() {
  close();
  struct stat existing{};
  is_new_ = lstat(path_.c_str(), &existing) != 0;
  if (!is_new_ && !S_ISDIR(existing.st_mode) && exchange_files(temporary_path_, path_)) return;
  if (std::rename(temporary_path_.c_str(), path_.c_str()) != 0) fail_with_errno();
  has_temporary_name_ = false;
}

void AtomicFile::revert() {
  if (is_new_) unlink(path_.c_str());
  if (has_temporary_name_) exchange_files(temporary_path_, path_);
}

void AtomicFile::fail_with_errno() const {
  const char* cause = errno == ENOENT ? "its folder does not exist" : std::strerror(errno);
  fail("cannot write ", quote(path_), ": ", cause);
}

void write_file(const std::string& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace onnxquant
