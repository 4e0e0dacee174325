// Windows frees a reservation only as a whole. So pages are first only decommitted, and their
// reservation goes with the last of them.
#include "onnxquant/system/pages.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <new>

#include "win32.h"

namespace onnxquant::os {
namespace {

struct Reservation {
  char* memory;
  size_t bytes_in_use;
};

struct Reservations {
  std::mutex mutex;
  std::map<char*, Reservation> by_end;
};

/// Never destroyed, since tensors in static storage outlive it.
Reservations& reservations() {
  static Reservations& all = *new Reservations;
  return all;
}

}  // namespace

char* take_pages(size_t bytes) {
  auto* memory =
      static_cast<char*>(VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
  if (!memory) throw std::bad_alloc();
  const std::lock_guard lock(reservations().mutex);
  reservations().by_end[memory + bytes] = {memory, bytes};
  return memory;
}

void give_back_pages(char* memory, size_t bytes) {
  const std::lock_guard lock(reservations().mutex);
  while (bytes > 0) {
    const auto found = reservations().by_end.upper_bound(memory);
    auto& [end, reservation] = *found;
    const size_t part = std::min<size_t>(bytes, end - memory);
    reservation.bytes_in_use -= part;
    if (reservation.bytes_in_use > 0) {
      VirtualFree(memory, part, MEM_DECOMMIT);
    } else {
      VirtualFree(reservation.memory, 0, MEM_RELEASE);
      reservations().by_end.erase(found);
    }
    memory += part;
    bytes -= part;
  }
}

}  // namespace onnxquant::os
