#include "rounding.h"

#include <cmath>

namespace onnxquant {
namespace {

/// The gap between the type's numbers around a positive value.
float spacing(float value, DataType type) {
  constexpr int kFloat16LowestExponent = -14;
  const int exponent = std::ilogb(value);
  if (type == DataType::kBfloat16) return std::ldexp(1.0F, exponent - 7);
  if (type == DataType::kFloat16) {
    return std::ldexp(1.0F, std::max(exponent, kFloat16LowestExponent) - 10);
  }
  return std::ldexp(1.0F, exponent - 23);
}

}  // namespace

DataType scale_type(const Plan& plan, const Value& tensor) {
  return plan.float_type && is_half(*plan.float_type) ? *plan.float_type : tensor.type.element;
}

float scale_at_least(float scale, DataType type) {
  scale = std::max(scale, kSmallestScale);
  const float gap = spacing(scale, type);
  return std::ceil(scale / gap) * gap;
}

float scale_at_most(float scale, DataType type) {
  scale = std::max(scale, kSmallestScale);
  const float gap = spacing(scale, type);
  return std::max(std::floor(scale / gap), 1.0F) * gap;
}

}  // namespace onnxquant
