// Internal header: not installed, and free to change.
#pragma once

#include <cstddef>

namespace onnxquant::os {

/// A multiple of every system's page size.
constexpr size_t kPage = size_t{64} << 10;
constexpr size_t kHugePage = size_t{2} << 20;

/// Memory straight from the system, a multiple of kPage of it. Throws std::bad_alloc.
char* take_pages(size_t bytes);
/// Takes any run of whole pages, even one that spans several calls of take_pages().
void give_back_pages(char* memory, size_t bytes);

}  // namespace onnxquant::os
