#include "onnxquant/support/staged_files.h"

#include <algorithm>
#include <set>

#include "onnxquant/system/paths.h"

namespace onnxquant {

uint64_t StagedFiles::add(const std::string& path, FunctionRef<void(AtomicFile&)> write) {
  // A kill leaves nothing of a file that is still open.
  static const size_t kMostOpen = os::most_open_files() / 2;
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
  std::set<std::string> folders;
  for (const AtomicFile& file : files_) {
    folders.insert(os::real_path(os::folder_of(os::absolute_path(file.path()))));
  }
  // A file, not the folder itself: NFS locks only what is open for writing, and the caller may be
  // running under `flock FOLDER`.
  std::list<os::FileLock> locks;
  for (const std::string& folder : folders) {
    locks.emplace_back(os::path_in(folder, ".onnxquant.lock"));
  }

  auto next = files_.begin();
  try {
    for (; next != files_.end(); ++next) next->commit();
    last_step();
  } catch (...) {
    while (next != files_.begin()) (--next)->revert();
    throw;
  }
  files_.clear();
  for (const std::string& path : obsolete_) os::remove_file(path);
}

}  // namespace onnxquant
