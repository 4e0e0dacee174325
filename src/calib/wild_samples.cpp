// Outlier detection by the gap in each tensor's peaks. One unscaled picture can stretch every range
// a hundredfold, and a histogram does not show that all its large values come from one sample.
#include "onnxquant/calib/wild_samples.h"

#include <algorithm>

namespace onnxquant {
namespace {

/// Such a sample takes two bits from all the others.
constexpr float kWildRatio = 4;
constexpr size_t kMostWild = 16;

float ratio_of(const WildSample& sample) { return sample.peak / sample.usual_peak; }

}  // namespace

void Peaks::add(const std::string& tensor, size_t sample, float peak) {
  Leaders& leaders = tensors_[tensor];
  ++leaders.samples;
  const std::pair entry(peak, sample);
  leaders.best.insert(std::ranges::upper_bound(leaders.best, entry, std::greater()), entry);
  leaders.best.resize(std::min(leaders.best.size(), kMostWild + 1));
}

std::vector<WildSample> Peaks::wild_samples(size_t sample_count) const {
  const size_t most = std::clamp<size_t>(sample_count / 50, 2, kMostWild);
  std::map<size_t, WildSample> found;
  for (const auto& [tensor, leaders] : tensors_) {
    const auto& best = leaders.best;
    size_t count = std::min(most, leaders.samples / 4);
    while (count > 0 &&
           !(best[count].first > 0 && best[count - 1].first > kWildRatio * best[count].first))
      --count;
    for (size_t i = 0; i < count; ++i) {
      const WildSample sample{best[i].second, tensor, best[i].first, best[count].first};
      WildSample& known = found.try_emplace(sample.index, sample).first->second;
      if (ratio_of(sample) > ratio_of(known)) known = sample;
    }
  }
  std::vector<WildSample> wild;
  wild.reserve(found.size());
  for (const auto& [index, sample] : found) wild.push_back(sample);
  std::ranges::stable_sort(wild, std::greater(), ratio_of);
  wild.resize(std::min(wild.size(), most));
  return wild;
}

}  // namespace onnxquant
