#pragma once

#include <algorithm>

#include "onnxquant/ir/data_type.h"
#include "onnxquant/quant/plan/plan.h"

namespace onnxquant {

/// The product of two scales must stay a normal float32.
constexpr float kSmallestScale = 0x1p-50F;

/// The nearest integer within the bounds, ties to even. Unlike std::nearbyint it vectorizes on
/// every CPU: floats near this offset have no fractional bits.
inline float round_within(float value, float lowest, float highest) {
  constexpr float kOffset = 0x1.8p23F;
  return (std::min(std::max(value, lowest), highest) + kOffset) - kOffset;
}

/// The type in which the scales of a tensor may have to be stored.
DataType scale_type(const Plan& plan, const Value& tensor);

/// The nearest scale on that side which the type holds exactly.
float scale_at_least(float scale, DataType type);
float scale_at_most(float scale, DataType type);

}  // namespace onnxquant
