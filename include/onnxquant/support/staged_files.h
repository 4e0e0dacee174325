// Internal header: not installed, and free to change.
#pragma once

#include <list>
#include <mutex>
#include <string>
#include <vector>

#include "onnxquant/support/atomic_file.h"
#include "onnxquant/support/function_ref.h"

namespace onnxquant {

/// Files that are all written in full before the first of them appears.
class StagedFiles {
 public:
  /// Returns the file's size. Safe from several threads at once.
  uint64_t add(const std::string& path, FunctionRef<void(AtomicFile&)> write);
  bool holds(const std::string& path) const;
  /// For a file that the new ones make needless.
  void remove_on_commit(std::string path) { obsolete_.push_back(std::move(path)); }

  /// Gives the files their names in the order of add(), while no other process commits to their
  /// folders. If that or `last_step` fails, the earlier files are put back.
  void commit(FunctionRef<void()> last_step);

 private:
  std::mutex mutex_;
  std::list<AtomicFile> files_;
  std::vector<std::string> obsolete_;
};

}  // namespace onnxquant
