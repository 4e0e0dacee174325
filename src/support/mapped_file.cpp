#include "onnxquant/support/mapped_file.h"

#include <map>
#include <mutex>

#include "onnxquant/support/error.h"
#include "onnxquant/system/failure.h"

namespace onnxquant {
namespace {

std::mutex mappings_mutex;
/// From the address at which each ends to that at which it begins.
std::map<const char*, const char*> mappings;

const char* end_of(std::string_view bytes) { return bytes.data() + bytes.size(); }

}  // namespace

MappedFile::MappedFile(const std::string& path) {
  try {
    map(os::open_to_read(path));
  } catch (const os::Failure& failure) {
    fail("cannot read ", quote(path), ": ", failure.what());
  }
}

MappedFile::MappedFile(const os::Handle& file) { map(file); }

void MappedFile::map(const os::Handle& file) {
  bytes_ = os::map(file);
  if (bytes_.empty()) return;
  const std::lock_guard lock(mappings_mutex);
  mappings[end_of(bytes_)] = bytes_.data();
}

MappedFile::~MappedFile() {
  if (bytes_.empty()) return;
  const std::lock_guard lock(mappings_mutex);
  mappings.erase(end_of(bytes_));
  os::unmap(bytes_);
}

void evict_if_mapped(std::string_view bytes) {
  if (bytes.empty()) return;
  const std::lock_guard lock(mappings_mutex);
  const auto found = mappings.lower_bound(end_of(bytes));
  if (found != mappings.end() && !std::less()(bytes.data(), found->second)) os::evict(bytes);
}

}  // namespace onnxquant
