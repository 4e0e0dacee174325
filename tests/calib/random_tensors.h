#pragma once

#include <random>

#include "onnxquant/calib/statistics.h"

namespace onnxquant {

inline Tensor normal_tensor(const Shape& shape, unsigned seed, float mean = 0, float spread = 1) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(mean, spread);
  Tensor tensor = Tensor::uninitialized(DataType::kFloat, shape);
  for (float& value : tensor.mutable_values<float>()) value = normal(random);
  return tensor;
}

inline TensorStatistics statistics_of(const Tensor& tensor, std::optional<int> axis = {}) {
  TensorStatistics statistics;
  statistics.add(tensor, axis);
  return statistics;
}

}  // namespace onnxquant
