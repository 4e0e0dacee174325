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
/// Loops within loops multiply their trips, so each one's own limit is not enough.
constexpr int64_t kSubgraphRuns = 16 * kLoopTrips;
constexpr int64_t kSequenceLength = kLoopTrips;
/// Once it is made dense.
constexpr int64_t kSparseTensorBytes = kTensorBytes / 8;
/// What inlining may add to a model. Functions that call each other grow exponentially.
constexpr int64_t kInlinedNodes = 250'000;
constexpr int64_t kInlinedBytes = int64_t{256} << 20;
/// Encoders write about ten. Each costs a pass over the picture, however few bytes it takes.
constexpr int kJpegScans = 200;
/// Of DFT and STFT.
constexpr int64_t kTransformLength = kTensorBytes >> 10;
/// RoiAlign's sampling points along one side of a region.
constexpr int kRegionPoints = 1 << 14;
/// How much larger than its inputs a folded constant may be.
constexpr int64_t kFoldedGrowthBytes = int64_t{16} << 20;

}  // namespace onnxquant::limits
