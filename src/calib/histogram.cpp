#include "onnxquant/calib/histogram.h"

#include <algorithm>
#include <bit>

namespace onnxquant {
namespace {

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

}  // namespace

void Histogram::add(std::span<const float> values) {
  constexpr size_t kBlock = 512;
  std::array<uint64_t*, kOctaves> counters{};
  Octave discarded{};
  counters[kDiscardedOctave] = discarded.data();
  std::array<uint16_t, kBlock> bins;
  for (size_t begin = 0; begin < values.size(); begin += kBlock) {
    const size_t count = std::min(kBlock, values.size() - begin);
    find_bins(values.data() + begin, count, bins.data());
    for (size_t i = 0; i < count; ++i) {
      const uint16_t octave = bins[i] / kBinsPerOctave;
      if (!counters[octave]) [[unlikely]]
        counters[octave] = octaves[octave].data();
      ++counters[octave][bins[i] % kBinsPerOctave];
    }
  }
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
