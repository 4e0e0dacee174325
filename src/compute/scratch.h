#pragma once

#include <cstdint>
#include <memory>

#include "kernels.h"
#include "onnxquant/ir/buffer.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace onnxquant::compute {

/// About how many floats are worth a task of their own.
constexpr int64_t kTaskFloats = 1 << 15;

/// Uninitialized floats, with room for a vector that starts at the last one.
class Scratch {
 public:
  explicit Scratch(int64_t count)
      : buffer_(allocate_buffer(byte_count(DataType::kFloat, count + kMostLanes))) {}
  float* data() const { return static_cast<float*>(buffer_.get()); }

 private:
  std::shared_ptr<void> buffer_;
};

/// Treats denormal numbers as zero on this thread while it lives. Many x86 CPUs multiply them a
/// hundred times slower, and weights that decayed in training are full of them.
class FlushDenormals {
#ifdef __x86_64__
 public:
  FlushDenormals() { _mm_setcsr(saved_ | kFlushInputsAndResults); }
  FlushDenormals(const FlushDenormals&) = delete;
  ~FlushDenormals() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kFlushInputsAndResults = 0x8040;
  unsigned saved_ = _mm_getcsr();
#elif defined(__aarch64__)
  // Arm is not slowed by them, but should give the same results.
 public:
  FlushDenormals() {
    asm volatile("mrs %0, fpcr" : "=r"(saved_));
    set(saved_ | kFlush);
  }
  FlushDenormals(const FlushDenormals&) = delete;
  ~FlushDenormals() { set(saved_); }

 private:
  static void set(uint64_t control) { asm volatile("msr fpcr, %0" : : "r"(control) : "memory"); }

  static constexpr uint64_t kFlush = 1 << 24;
  uint64_t saved_ = 0;
#else
 public:
  ~FlushDenormals() {}
#endif
};

}  // namespace onnxquant::compute
