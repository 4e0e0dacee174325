// Internal header: not installed, and free to change.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace onnxquant {

/// A sample that takes a tensor far beyond what all the others do.
struct WildSample {
  size_t index = 0;
  std::string tensor;
  float peak = 0;
  /// The greatest peak of the samples that are not wild.
  float usual_peak = 0;
};

/// For each tensor, the few samples that took it furthest from zero. Their order does not matter.
class Peaks {
 public:
  void add(const std::string& tensor, size_t sample, float peak);
  /// The wildest first: up to two, or one in fifty. There are none unless most samples agree.
  std::vector<WildSample> wild_samples(size_t sample_count) const;

 private:
  struct Leaders {
    size_t samples = 0;
    /// Peaks and their samples, the greatest first.
    std::vector<std::pair<float, size_t>> best;
  };

  std::map<std::string, Leaders> tensors_;
};

}  // namespace onnxquant
