#include "onnxquant/calib/histogram.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "onnxquant/compute/vector.h"

namespace onnxquant {
namespace {

using compute::kInfinity;

constexpr size_t kBlock = 512;
constexpr int kOctaves = 512;
constexpr uint32_t kExponentBits = 0x7F800000;
/// The octave of NaN and +infinity.
constexpr uint16_t kDiscardedOctave = kExponentBits >> 23;

float bin_edge(uint32_t bin) { return std::bit_cast<float>(bin << 16); }

/// What is not counted goes to bins that are thrown away. They take turns, because a run of zeros
/// would otherwise wait on one counter.
void find_bins(const float* values, uint32_t count, uint16_t* bins) {
  for (uint32_t i = 0; i < count; ++i) {
    const auto bits = std::bit_cast<uint32_t>(values[i]);
    const bool is_discarded = (bits << 1 == 0) | ((bits & kExponentBits) == kExponentBits);
    bins[i] = is_discarded ? kExponentBits >> 16 | i % Histogram::kBinsPerOctave : bits >> 16;
  }
}

class Counter {
 public:
  explicit Counter(Histogram& histogram) : histogram_(histogram) {
    octaves_[kDiscardedOctave] = discarded_.data();
  }

  /// A whole sample passes between two looks at a tensor, so its counts have left the cache.
  void prefetch() {
    for (auto& [index, counts] : histogram_.octaves) {
      octaves_[index] = counts.data();
      for (size_t bin = 0; bin < counts.size(); bin += 8) __builtin_prefetch(&counts[bin], 1);
    }
  }

  void add(std::span<const float> values, uint64_t weight = 1) {
    std::array<uint16_t, kBlock> bins;
    for (size_t begin = 0; begin < values.size(); begin += kBlock) {
      const size_t count = std::min(kBlock, values.size() - begin);
      find_bins(values.data() + begin, count, bins.data());
      for (size_t i = 0; i < count; ++i) {
        const uint16_t octave = bins[i] / Histogram::kBinsPerOctave;
        if (!octaves_[octave]) [[unlikely]]
          octaves_[octave] = histogram_.octaves[octave].data();
        octaves_[octave][bins[i] % Histogram::kBinsPerOctave] += weight;
      }
    }
  }

 private:
  Histogram& histogram_;
  std::array<uint64_t*, kOctaves> octaves_{};
  Histogram::Octave discarded_{};
};

/// A place in [0, limit) that follows no period of the tensor's layout.
size_t scatter(size_t turn, size_t limit) {
  constexpr uint32_t kGoldenRatio = 0x9E3779B9;
  return uint64_t{static_cast<uint32_t>(turn) * kGoldenRatio} * limit >> 32;
}

/// Where the bulk of a tensor's values lie. About 0.3% lie beyond each end.
compute::Clamp find_bulk(std::span<const float> values) {
  constexpr size_t kProbes = 1024;
  std::array<float, 3> lowest{kInfinity, kInfinity, kInfinity};
  std::array<float, 3> highest{-kInfinity, -kInfinity, -kInfinity};
  for (size_t probe = 0; probe < kProbes; ++probe) {
    const float value = values[scatter(probe, values.size())];
    if (value < lowest.back()) {
      lowest.back() = value;
      std::ranges::sort(lowest);
    }
    if (value > highest.back()) {
      highest.back() = value;
      std::ranges::sort(highest, std::greater());
    }
  }
  return {lowest.back(), highest.back()};
}

/// Counts the tails one by one, and of the bulk one value in `stride`. Returns what is left over.
std::span<const float> add_sampled(std::span<const float> values, size_t stride, Counter& counter) {
  constexpr size_t kPicks = 64;
  const compute::Clamp bulk = find_bulk(values);
  const size_t stretch = kPicks * stride;
  std::array<float, kPicks * Histogram::kWidestStride> tails;
  std::array<float, kPicks> picks;
  for (size_t turn = 0; values.size() >= stretch; ++turn, values = values.subspan(stretch)) {
    counter.add({tails.data(), compute::copy_outside(values.first(stretch), bulk, tails.data())});
    const size_t offset = scatter(turn, stride);
    for (size_t i = 0; i < kPicks; ++i) picks[i] = values[offset + i * stride];
    for (float& pick : picks) pick = ((pick < bulk.low) | (pick > bulk.high)) ? 0 : pick;
    counter.add(picks, stride);
  }
  return values;
}

}  // namespace

void Histogram::add(std::span<const float> values) {
  Counter counter(*this);
  if (values.size() > kBlock) counter.prefetch();
  const size_t stride = std::min(kWidestStride, values.size() / kFewestCounted);
  counter.add(stride > 1 ? add_sampled(values, stride, counter) : values);
}

void Histogram::merge(const Histogram& other) {
  for (const auto& [index, counts] : other.octaves) {
    Octave& own = octaves[index];
    for (int bin = 0; bin < kBinsPerOctave; ++bin) own[bin] += counts[bin];
  }
}

std::vector<Bin> Histogram::bins() const {
  std::vector<Bin> positive;
  std::vector<Bin> negative;
  for (const auto& [index, counts] : octaves) {
    for (uint32_t i = 0; i < kBinsPerOctave; ++i) {
      if (counts[i] == 0) continue;
      const uint32_t bin = index * kBinsPerOctave + i;
      const auto count = static_cast<double>(counts[i]);
      if (index < kOctaves / 2) {
        positive.push_back({bin_edge(bin), bin_edge(bin + 1), count});
      } else {
        negative.push_back({bin_edge(bin + 1), bin_edge(bin), count});
      }
    }
  }
  positive.insert(positive.begin(), negative.rbegin(), negative.rend());
  return positive;
}

}  // namespace onnxquant
