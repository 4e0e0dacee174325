#include "onnxquant/support/staged_files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

namespace onnxquant {
namespace {

namespace fs = std::filesystem;

/// Locks a file, not the folder itself: NFS locks only what is open for writing, and the caller may
/// be running under `flock FOLDER`. Where nothing can be locked, the commit goes ahead without.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& folder) : path_(folder / ".onnxquant.lock") {
    constexpr mode_t kAnyUser = 0666;
    for (;; close(descriptor_)) {
      descriptor_ = open(path_.c_str(), O_CREAT | O_RDWR | O_CLOEXEC | O_NOFOLLOW, kAnyUser);
      if (descriptor_ < 0) return;
      fchmod(descriptor_, kAnyUser);
      struct stat held{};
      struct stat named{};
      if (flock(descriptor_, LOCK_EX) != 0 || fstat(descriptor_, &held) != 0) return;
      // The last holder removes the file, so the one that we waited for may be gone.
      if (stat(path_.c_str(), &named) == 0 && named.st_ino == held.st_ino) return;
    }
  }
  ~FolderLock() {
    if (descriptor_ < 0) return;
    unlink(path_.c_str());
    close(descriptor_);
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  fs::path path_;
  int descriptor_ = -1;
};

/// An open file needs no name, so a kill leaves nothing of it.
size_t most_open_files() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  return setrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur / 2 : 0;
}

}  // namespace

uint64_t StagedFiles::add(const std::string& path, FunctionRef<void(AtomicFile&)> write) {
  static const size_t kMostOpen = most_open_files();
  std::unique_lock lock(mutex_);
  AtomicFile& file = files_.emplace_back(path);
  const bool stays_open = files_.size() <= kMostOpen;
  lock.unlock();
  write(file);
  if (!stays_open) file.close();
  return file.size();
}

bool StagedFiles::holds(const std::string& path) const {
  return std::ranges::count(files_, path, &AtomicFile::path) > 0;
}

void StagedFiles::commit(FunctionRef<void()> last_step) {
  for (const AtomicFile& file : files_) file.sync();
  // Sorted, so that two processes never wait for each other.
  std::set<fs::path> folders;
  for (const AtomicFile& file : files_) {
    folders.insert(fs::canonical(fs::absolute(file.path()).parent_path()));
  }
  const std::list<FolderLock> locks(folders.begin(), folders.end());

  auto next = files_.begin();
  try {
    for (; next != files_.end(); ++next) next->commit();
    last_step();
  } catch (...) {
    while (next != files_.begin()) (--next)->revert();
    throw;
  }
  files_.clear();
  for (const std::string& path : obsolete_) unlink(path.c_str());
}

}  // namespace onnxquant
