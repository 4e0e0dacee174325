// Stratified sampling: one index from each of `most` equal stretches. A fixed stride would fall in
// step with data that alternates, and a random pick does so by bad luck, so each pick is the one
// whose remainders by the small periods have been taken least.
#include <algorithm>
#include <array>

#include "onnxquant/samples/sample_source.h"
#include "onnxquant/support/hash.h"
#include "onnxquant/support/text.h"

namespace onnxquant {

std::vector<size_t> spread_indices(size_t count, size_t most) {
  constexpr size_t kLongestPeriod = 32;
  constexpr size_t kCandidates = 32;
  std::array<std::array<size_t, kLongestPeriod>, kLongestPeriod + 1> taken{};
  const auto repeats = [&](size_t index) {
    // Alternation is the commonest order, so it counts as much as all the others.
    size_t sum = kLongestPeriod * taken[2][index % 2];
    for (size_t period = 3; period <= kLongestPeriod; ++period) {
      sum += taken[period][index % period];
    }
    return sum;
  };
  std::vector<size_t> indices(std::min(count, most));
  for (size_t i = 0; i < indices.size(); ++i) {
    const size_t first = i * count / indices.size();
    const size_t length = (i + 1) * count / indices.size() - first;
    // The standard library's distributions differ between platforms; this hash does not.
    const size_t start = hash_bytes(cat(i), count) % length;
    size_t best = 0;
    size_t fewest = SIZE_MAX;
    for (size_t step = 0; step < std::min(length, kCandidates); ++step) {
      const size_t candidate = first + (start + step) % length;
      if (const size_t found = repeats(candidate); found < fewest) {
        best = candidate;
        fewest = found;
      }
    }
    for (size_t period = 2; period <= kLongestPeriod; ++period) ++taken[period][best % period];
    indices[i] = best;
  }
  return indices;
}

}  // namespace onnxquant
