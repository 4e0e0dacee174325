// Internal header: not installed, and free to change.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

namespace onnxquant {

/// `count` values, taken to be spread evenly over [low, high].
struct Bin {
  float low = 0;
  float high = 0;
  double count = 0;
};

/// Counts of finite, non-zero floats on a grid fixed in advance, so that histograms merge exactly.
/// A bin is a float's sign, exponent and first 7 mantissa bits: at most 0.8% wide.
class Histogram {
 public:
  static constexpr int kBinsPerOctave = 128;
  static constexpr size_t kFewestCounted = 8192;
  static constexpr size_t kWidestStride = 32;
  using Octave = std::array<uint64_t, kBinsPerOctave>;

  /// A large array's tails are counted exactly, and the rest is estimated from a regular sample of
  /// at least kFewestCounted values. What it adds depends on that array alone.
  void add(std::span<const float> values);
  void merge(const Histogram& other);
  /// Those that hold something, in ascending order.
  std::vector<Bin> bins() const;
  friend bool operator==(const Histogram&, const Histogram&) = default;

  /// By a float's top 9 bits. Only octaves that hold something are there.
  std::map<uint16_t, Octave> octaves;
};

}  // namespace onnxquant
