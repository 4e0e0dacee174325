#include "onnxquant/system/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "extensions.h"
#include "onnxquant/system/failure.h"
#include "onnxquant/system/paths.h"

namespace onnxquant::os {
namespace {

constexpr mode_t kAnyUser = 0666;

void check(bool succeeded) {
  if (!succeeded) throw last_failure();
}

Handle open_file(const std::string& path, int flags, mode_t mode = 0) {
  Handle file(open(path.c_str(), flags | O_CLOEXEC, mode));
  check(static_cast<bool>(file));
  return file;
}

struct stat status_of(const Handle& file) {
  struct stat status{};
  check(fstat(file.get(), &status) == 0);
  return status;
}

void require_regular(const struct stat& status) {
  if (S_ISREG(status.st_mode)) return;
  throw Failure(S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file");
}

}  // namespace

Failure last_failure() { return Failure(std::error_code(errno, std::generic_category())); }

Handle::~Handle() {
  if (*this) close(value_);
}

Handle open_to_read(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for ever.
  Handle file = open_file(path, O_RDONLY | O_NONBLOCK);
  require_regular(status_of(file));
  return file;
}

void write(const Handle& file, std::string_view bytes) {
  // macOS refuses 2 GiB at once.
  constexpr size_t kMost = size_t{1} << 30;
  while (!bytes.empty()) {
    const ssize_t written = ::write(file.get(), bytes.data(), std::min(bytes.size(), kMost));
    check(written >= 0 || errno == EINTR);
    if (written > 0) bytes.remove_prefix(written);
  }
}

void sync(const Handle& file) { check(fsync(file.get()) == 0); }

std::string_view map(const Handle& file) {
  const size_t size = status_of(file).st_size;
  if (size == 0) return {};
  void* mapping = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  check(mapping != MAP_FAILED);
  return {static_cast<const char*>(mapping), size};
}

void unmap(std::string_view mapping) { munmap(const_cast<char*>(mapping.data()), mapping.size()); }

void evict(std::string_view part) {
  const size_t before = reinterpret_cast<uintptr_t>(part.data()) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<char*>(part.data()) - before, before + part.size(), MADV_DONTNEED);
}

std::string temporary_folder() {
  const char* chosen = std::getenv("TMPDIR");
  return chosen && *chosen ? chosen : "/tmp";
}

Handle create_scratch_file(const std::string& path) {
  Handle file = open_file(path, O_CREAT | O_EXCL | O_RDWR, S_IRUSR | S_IWUSR);
  unlink(path.c_str());
  return file;
}

Handle create_draft(const std::string& path, const std::string& target) {
  struct stat earlier{};
  const bool exists = stat(target.c_str(), &earlier) == 0;
  check(exists || errno != ENAMETOOLONG);
  if (exists) require_regular(earlier);
  Handle draft = open_unnamed(folder_of(absolute_path(path)), kAnyUser);
  if (!draft) draft = open_file(path, O_CREAT | O_EXCL | O_WRONLY, kAnyUser);
  if (exists) fchmod(draft.get(), earlier.st_mode & 0777);
  return draft;
}

void keep_draft(Handle draft, const std::string& path) {
  check(is_taken(path) || give_name(draft, path));
  // NFS may report a failed write only now.
  check(close(draft.release()) == 0);
}

bool replace_file(const std::string& from, const std::string& to) {
  struct stat earlier{};
  const bool has_earlier = lstat(to.c_str(), &earlier) == 0 && !S_ISDIR(earlier.st_mode);
  if (has_earlier && exchange_files(from, to)) return true;
  check(std::rename(from.c_str(), to.c_str()) == 0);
  return false;
}

size_t most_open_files() {
  // macOS's hard limit is infinite, and it refuses more than this.
  constexpr rlim_t kEnough = 10240;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  for (const rlim_t wanted : {limit.rlim_max, kEnough}) {
    const rlimit raised{wanted, limit.rlim_max};
    if (wanted != RLIM_INFINITY && setrlimit(RLIMIT_NOFILE, &raised) == 0) return wanted;
  }
  return limit.rlim_cur;
}

FileLock::FileLock(std::string path) : path_(std::move(path)) {
  for (;;) {
    file_ = Handle(open(path_.c_str(), O_CREAT | O_RDWR | O_CLOEXEC | O_NOFOLLOW, kAnyUser));
    if (!file_) return;
    fchmod(file_.get(), kAnyUser);
    struct stat held{};
    struct stat named{};
    if (flock(file_.get(), LOCK_EX) != 0 || fstat(file_.get(), &held) != 0) return;
    // The last holder removes the file, so the one that we waited for may be gone.
    if (stat(path_.c_str(), &named) == 0 && named.st_ino == held.st_ino) return;
  }
}

FileLock::~FileLock() {
  if (file_) unlink(path_.c_str());
}

}  // namespace onnxquant::os
