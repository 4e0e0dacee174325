#include "onnxquant/system/pages.h"

#include <sys/mman.h>

#include <cstdint>
#include <new>

namespace onnxquant::os {

char* take_pages(size_t bytes) {
  void* mapping =
      mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  const size_t skipped = -reinterpret_cast<uintptr_t>(mapping) % kHugePage;
  char* memory = static_cast<char*>(mapping) + skipped;
  if (skipped > 0) munmap(mapping, skipped);
  munmap(memory + bytes, kHugePage - skipped);
#ifdef MADV_HUGEPAGE
  madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return memory;
}

void give_back_pages(char* memory, size_t bytes) { munmap(memory, bytes); }

}  // namespace onnxquant::os
