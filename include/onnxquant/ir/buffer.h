// Internal header: not installed, and free to change.
#pragma once

#include <cstddef>
#include <memory>

namespace onnxquant {

/// Uninitialized memory, aligned to a cache line and never null.
std::shared_ptr<void> allocate_buffer(size_t bytes);

}  // namespace onnxquant
