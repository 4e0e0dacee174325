#include "onnxquant/support/atomic_file.h"

#include <utility>

#include "onnxquant/support/error.h"
#include "onnxquant/support/log.h"
#include "onnxquant/support/temporary_file.h"
#include "onnxquant/system/failure.h"
#include "onnxquant/system/paths.h"

namespace onnxquant {

AtomicFile::AtomicFile(std::string path)
    : path_(std::move(path)),
      draft_path_(os::path_in(os::folder_of(path_), cat('.', unique_name(), ".partial"))) {
  require(!path_.empty(), "the output's path is empty");
  attempt([&] { draft_ = os::create_draft(draft_path_, path_); });
}

AtomicFile::~AtomicFile() {
  draft_ = os::Handle();
  os::remove_file(draft_path_);
}

void AtomicFile::write(std::string_view bytes) {
  size_ += bytes.size();
  attempt([&] { os::write(draft_, bytes); });
}

void AtomicFile::sync() const {
  if (draft_) attempt([&] { os::sync(draft_); });
}

void AtomicFile::close() {
  sync();
  if (draft_) attempt([&] { os::keep_draft(std::move(draft_), draft_path_); });
}

void AtomicFile::commit() {
  close();
  is_new_ = !os::is_taken(path_);
  attempt([&] { has_earlier_ = os::replace_file(draft_path_, path_); });
}

void AtomicFile::revert() {
  if (is_new_) os::remove_file(path_);
  try {
    if (has_earlier_) os::replace_file(draft_path_, path_);
  } catch (const os::Failure& failure) {
    log_warning(cat("cannot put the earlier ", quote(path_), " back: ", failure.what()));
  }
}

void AtomicFile::attempt(FunctionRef<void()> step) const {
  try {
    step();
  } catch (const os::Failure& failure) {
    fail("cannot write ", quote(path_), ": ",
         failure.is_missing ? "its folder does not exist" : failure.what());
  }
}

void write_file(const std::string& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace onnxquant
