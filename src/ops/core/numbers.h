// Arithmetic that is defined for every value: integers wrap around.
#pragma once

#include <cstdint>
#include <type_traits>

#include "onnxquant/ir/data_type.h"

namespace onnxquant {

/// The value in a type whose sums and products do not overflow, and cast back to the right ones.
template <class T>
auto wrapping(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::conditional_t<sizeof(T) <= 4, uint32_t, uint64_t>>(
        static_cast<int64_t>(value));
  } else {
    return value;
  }
}

/// sum += a * b.
template <class T>
void add_product(T& sum, T a, T b) {
  sum = static_cast<T>(wrapping(sum) + wrapping(a) * wrapping(b));
}

/// dispatch() over all integers, and `Others`.
template <class... Others, class Body>
void dispatch_integers_and(DataType type, const Body& body) {
  dispatch<Others..., int64_t, int32_t, int16_t, int8_t, uint64_t, uint32_t, uint16_t, uint8_t>(
      type, body);
}

}  // namespace onnxquant
