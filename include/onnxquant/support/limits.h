// Internal header: not installed, and free to change.
#pragma once

#include <cstddef>
#include <cstdint>

/// What is refused rather than attempted. docs/limits.md states these to users.
namespace onnxquant::limits {

constexpr int kNestingDepth = 32;
constexpr size_t kRank = 32;
constexpr int64_t kImagePixels = 200'000'000;
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
// Otherwise a fuzzer spends its time on inputs that are large but legal.
constexpr int64_t kTensorBytes = int64_t{1} << 20;
constexpr int64_t kLoopTrips = 100;
#else
constexpr int64_t kTensorBytes = int64_t{16} << 30;
constexpr int64_t kLoopTrips = 1'000'000;
#endif
/// How much larger than its inputs a folded constant may be.
constexpr int64_t kFoldedGrowthBytes = int64_t{16} << 20;

}  // namespace onnxquant::limits
