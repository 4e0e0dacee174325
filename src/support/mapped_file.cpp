#include "onnxquant/support/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <map>
#include <mutex>

#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

std::mutex mappings_mutex;
/// By the address at which each ends.
std::map<const char*, const MappedFile*> mappings;

}  // namespace

MappedFile::MappedFile(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for ever.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail("cannot read ", quote(path), ": ", std::strerror(errno));
  struct stat status{};
  const char* problem = nullptr;
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
    problem = S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file";
  } else if (status.st_size > 0) {
    void* mapping = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (mapping == MAP_FAILED) {
      problem = std::strerror(errno);
    } else {
      data_ = static_cast<char*>(mapping);
      size_ = status.st_size;
      const std::lock_guard lock(mappings_mutex);
      mappings[data_ + size_] = this;
    }
  }
  close(descriptor);
  if (problem) fail("cannot read ", quote(path), ": ", problem);
}

MappedFile::~MappedFile() {
  if (!data_) return;
  const std::lock_guard lock(mappings_mutex);
  mappings.erase(data_ + size_);
  munmap(data_, size_);
}

void MappedFile::evict(std::string_view part) const {
  if (part.empty()) return;
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t offset = part.data() - data_;
  const size_t begin = offset / page * page;
  madvise(data_ + begin, offset + part.size() - begin, MADV_DONTNEED);
}

void evict_if_mapped(std::string_view bytes) {
  const std::lock_guard lock(mappings_mutex);
  const auto found = mappings.lower_bound(bytes.data() + bytes.size());
  if (found != mappings.end() && !std::less()(bytes.data(), found->second->bytes().data())) {
    found->second->evict(bytes);
  }
}

}  // namespace onnxquant
