#pragma once

#include <map>
#include <optional>
#include <vector>

#include "numbers/encodings.h"
#include "onnxquant/quant/plan/selection.h"

namespace onnxquant {

/// Gives the input of matrix products a factor for each channel where that is expected
/// to pay for its multiplication. Remembers its choices, since a model is planned several times.
class Smoother {
 public:
  Smoother(const Model& model, const Statistics& statistics, const QuantOptions& options)
      : model_(model), statistics_(statistics), settings_(model, options) {}

  /// Sets multipliers, and the numbers of their encodings.
  void smooth(Plan& plan);

 private:
  struct Choice {
    std::vector<float> multiplier;
    Range range;
  };

  std::optional<Choice> choose(const Pair& pair, const Encoding& encoding) const;

  const Model& model_;
  const Statistics& statistics_;
  NodeSettings settings_;
  /// By the layers that read the pair.
  std::map<std::vector<NodeId>, std::optional<Choice>> choices_;
};

}  // namespace onnxquant
