#include "onnxquant/ir/buffer.h"

#include <gtest/gtest.h>

#include <cstring>
#include <random>
#include <thread>
#include <vector>

namespace onnxquant {
namespace {

TEST(Buffer, LiveBuffersAreAlignedAndNeverOverlap) {
  std::mt19937 random;
  std::vector<std::pair<std::shared_ptr<void>, size_t>> live(8);
  for (int round = 0; round < 150; ++round) {
    const size_t slot = random() % live.size();
    auto& [buffer, size] = live[slot];
    if (buffer) {
      const char* bytes = static_cast<const char*>(buffer.get());
      ASSERT_EQ(bytes[0], slot);
      ASSERT_EQ(std::memcmp(bytes, bytes + 1, size - 1), 0);
    }
    size = (size_t{1} << (13 + random() % 11)) + random() % 3;
    buffer = allocate_buffer(size);
    ASSERT_EQ(reinterpret_cast<uintptr_t>(buffer.get()) % 64, 0);
    std::memset(buffer.get(), static_cast<int>(slot), size);
  }
}

TEST(Buffer, OutlivesTheThreadThatMadeIt) {
  constexpr size_t kSize = 100'000;
  std::shared_ptr<void> buffer;
  std::thread([&] {
    // Made before the thread's pool, and so freed after it.
    thread_local std::shared_ptr<void> late;
    late = allocate_buffer(kSize);
    buffer = allocate_buffer(kSize);
    std::memset(buffer.get(), 7, kSize);
  }).join();
  EXPECT_EQ(static_cast<const char*>(buffer.get())[kSize - 1], 7);
}

}  // namespace
}  // namespace onnxquant
