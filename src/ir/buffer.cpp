// A model asks for the same few sizes on every sample. Fresh pages cost more than a light operator
// does, so some of the blocks that are freed are kept.
#include "onnxquant/ir/buffer.h"

#include <algorithm>
#include <mutex>
#include <new>
#include <optional>
#include <vector>

#include "onnxquant/support/function_ref.h"
#include "onnxquant/support/serial.h"
#include "onnxquant/system/pages.h"

namespace onnxquant {
namespace {

using os::kHugePage;
using os::kPage;

// A sanitizer must see each block come and go at its exact size.
#ifdef ONNXQUANT_SANITIZED
constexpr bool kRecycles = false;
#else
constexpr bool kRecycles = true;
#endif

constexpr std::align_val_t kAlignment{64};
constexpr size_t kSmallestKept = size_t{32} << 10;
constexpr size_t kMostOwnBytes = size_t{12} << 20;
constexpr size_t kMostSharedBytes = size_t{256} << 20;
/// How much may lie unused while new memory is taken.
constexpr size_t kIdleBytes = size_t{24} << 20;
constexpr size_t kMostBlocks = 64;

struct Block {
  char* end() const { return memory + bytes; }

  char* memory;
  size_t bytes;
};

size_t whole_pages(size_t bytes) { return (bytes + kPage - 1) / kPage * kPage; }

/// Large blocks come straight from the system, so that freeing them lowers the memory in use.
Block new_block(size_t bytes) {
  if (bytes < kHugePage) return {static_cast<char*>(::operator new(bytes, kAlignment)), bytes};
  bytes = whole_pages(bytes);
  return {os::take_pages(bytes), bytes};
}

void delete_block(Block block) {
  if (block.bytes < kHugePage) return ::operator delete(block.memory, kAlignment);
  os::give_back_pages(block.memory, block.bytes);
}

class Pool {
 public:
  explicit Pool(size_t most_bytes) : most_bytes_(most_bytes) { blocks_.reserve(kMostBlocks + 1); }
  ~Pool() { std::ranges::for_each(blocks_, delete_block); }

  /// The latest block that fits is the likeliest to be in the cache.
  Block take(size_t bytes) {
    for (size_t index = blocks_.size(); index-- > 0;) {
      const size_t size = blocks_[index].bytes;
      if (size >= bytes && size - bytes <= bytes / 4) return remove(index);
    }
    if (const std::optional<Block> part = cut_from_larger(bytes)) return *part;
    // Giving back as much as is taken keeps the pool from raising the peak.
    shrink_to(std::max(bytes_ - std::min(bytes_, bytes), kIdleBytes));
    return new_block(bytes);
  }

  void keep(Block block) {
    for (size_t index = blocks_.size(); index-- > 0 && block.bytes >= kHugePage;) {
      const Block other = blocks_[index];
      if (other.end() != block.memory && block.end() != other.memory) continue;
      block = {std::min(block.memory, other.memory), block.bytes + remove(index).bytes};
    }
    blocks_.push_back(block);
    bytes_ += block.bytes;
    shrink_to(most_bytes_);
  }

 private:
  /// Mapped blocks can be cut at any page, and keep() joins the parts again.
  std::optional<Block> cut_from_larger(size_t bytes) {
    if (bytes < kHugePage) return std::nullopt;
    bytes = whole_pages(bytes);
    Block* best = nullptr;
    for (Block& block : blocks_) {
      if (block.bytes >= bytes + kHugePage && (!best || block.bytes < best->bytes)) best = &block;
    }
    if (!best) return std::nullopt;
    best->bytes -= bytes;
    bytes_ -= bytes;
    return Block{best->end(), bytes};
  }

  void shrink_to(size_t bytes) {
    while (bytes_ > bytes || blocks_.size() > kMostBlocks) delete_block(remove(0));
  }

  Block remove(size_t index) {
    const Block block = blocks_[index];
    blocks_.erase(blocks_.begin() + index);
    bytes_ -= block.bytes;
    return block;
  }

  size_t most_bytes_;
  /// Oldest first.
  std::vector<Block> blocks_;
  size_t bytes_ = 0;
};

/// Tensors in static storage are freed after their thread's pool is gone.
thread_local bool thread_has_ended = false;

/// Small blocks stay with the thread whose cache holds them, and large ones are shared.
void with_pool_for(size_t bytes, FunctionRef<void(Pool&)> action) {
  if (bytes < kHugePage) {
    struct OwnPool : Pool {
      OwnPool() : Pool(kMostOwnBytes) {}
      ~OwnPool() { thread_has_ended = true; }
    };
    thread_local OwnPool own;
    return action(own);
  }
  // Never destroyed, since other threads may still be ending.
  static Pool& shared = *new Pool(kMostSharedBytes);
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  action(shared);
}

}  // namespace

std::shared_ptr<void> allocate_buffer(size_t bytes) {
  if (!kRecycles || bytes < kSmallestKept || thread_has_ended ||
      (bytes < kHugePage && is_serial_thread())) {
    return {::operator new(bytes, kAlignment),
            [](void* memory) { ::operator delete(memory, kAlignment); }};
  }
  Block block;
  with_pool_for(bytes, [&](Pool& pool) { block = pool.take(bytes); });
  return {block.memory, [block](void*) {
            if (thread_has_ended) return delete_block(block);
            with_pool_for(block.bytes, [&](Pool& pool) { pool.keep(block); });
          }};
}

}  // namespace onnxquant
