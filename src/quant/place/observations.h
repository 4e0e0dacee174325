// What the statistics say about a model's values, in the terms that placement needs.
#pragma once

#include <optional>
#include <vector>

#include "onnxquant/calib/statistics.h"
#include "onnxquant/quant/plan/plan.h"

namespace onnxquant {

class Observations {
 public:
  Observations(const Model& model, const Statistics& statistics);

  /// The value whose record stands for this one: itself, or the result of its only user, a clamp.
  const Value& recorded_as(const Value& value) const;
  /// Null if it has none.
  const TensorStatistics* record(const Value& value) const { return records_[value.id()]; }
  /// Why there is no range for it, if there is none.
  std::optional<FloatReason> obstacle(const Value& value) const;
  /// The greatest absolute value; 0 if none was seen.
  float magnitude(const Value& value) const;

  /// The mean size. Without a record or a fixed shape, that of its producer's greatest input.
  double elements(const Value& value) const { return elements_[value.id()]; }
  /// How often it is computed for one sample.
  double trips(const Value& value) const { return trips_[value.id()]; }

 private:
  void observe(const Value& value);
  bool hides_range(const Value& value) const;

  const Statistics& statistics_;
  std::vector<const TensorStatistics*> records_;
  std::vector<double> elements_;
  std::vector<double> trips_;
  std::vector<bool> hides_range_;
};

}  // namespace onnxquant
