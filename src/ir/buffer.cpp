#include "onnxquant/ir/buffer.h"

#include <new>

namespace onnxquant {

std::shared_ptr<void> allocate_buffer(size_t bytes) {
  constexpr std::align_val_t kAlignment{64};
  return {::operator new(bytes, kAlignment),
          [](void* memory) { ::operator delete(memory, kAlignment); }};
}

}  // namespace onnxquant
