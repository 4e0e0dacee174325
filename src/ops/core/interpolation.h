#pragma once

#include <algorithm>
#include <cmath>

namespace onnxquant {

/// The weight of a pixel at that distance from the point that is sampled.
inline float linear_weight(float distance) { return std::max(0.0F, 1 - std::abs(distance)); }

constexpr float kDefaultCubicCoefficient = -0.75F;

/// The same for Keys' cubic convolution.
inline float cubic_weight(float distance, float a = kDefaultCubicCoefficient) {
  const float x = std::abs(distance);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? ((x - 5) * x + 8) * x * a - 4 * a : 0;
}

/// Keeps a coordinate, NaN too, where it can be converted to an index.
inline float bounded_coordinate(float x) {
  constexpr float kFar = 0x1p40F;
  return x > -kFar ? std::min(x, kFar) : -kFar;
}

}  // namespace onnxquant
