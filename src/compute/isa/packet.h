// Eigen's widest packet of floats, and the few moves that Eigen has no name for.
#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <cstring>
#include <utility>

#include "parts.h"

namespace onnxquant::compute {

namespace eigen = Eigen::internal;

using Packet = eigen::packet_traits<float>::type;
constexpr int kLanes = sizeof(Packet) / sizeof(float);
static_assert(kLanes >= 4 && kLanes <= kMostLanes);

inline Packet splat(float value) { return eigen::pset1<Packet>(value); }
inline Packet load(const float* from) { return eigen::ploadu<Packet>(from); }
inline void store(float* to, Packet value) { eigen::pstoreu(to, value); }
inline Packet multiply_add(Packet a, Packet b, Packet c) { return eigen::pmadd(a, b, c); }

/// The other lanes are zero. `count` is from 0 to kLanes.
inline Packet load_first(const float* from, int64_t count) {
#if defined(EIGEN_VECTORIZE_AVX512)
  return eigen::ploadu<Packet>(from, static_cast<uint16_t>((1U << count) - 1));
#elif defined(EIGEN_VECTORIZE_AVX)
  return count == kLanes ? load(from) : eigen::ploaduSegment<Packet>(from, 0, count);
#else
  if (count == kLanes) return load(from);
  Packet value{};
  std::memcpy(&value, from, count * sizeof(float));
  return value;
#endif
}

inline void store_first(float* to, Packet value, int64_t count) {
#if defined(EIGEN_VECTORIZE_AVX512)
  eigen::pstoreu<float>(to, value, static_cast<uint16_t>((1U << count) - 1));
#else
  if (count == kLanes) return store(to, value);
  // Faster than a masked store on some CPUs.
  const char* from = reinterpret_cast<const char*>(&value);
#pragma GCC unroll 3
  for (int part = kLanes / 2; part > 0; part /= 2) {
    if ((count & part) == 0) continue;
    std::memcpy(to, from, part * sizeof(float));
    to += part;
    from += part * sizeof(float);
  }
#endif
}

/// Lane i is lane pick(i) of a and b laid end to end.
template <int (*pick)(int)>
Packet shuffle(Packet a, Packet b) {
  return [&]<int... lane>(std::integer_sequence<int, lane...>) -> Packet {
    return __builtin_shufflevector(a, b, pick(lane)...);
  }(std::make_integer_sequence<int, kLanes>());
}

inline Packet masked(Packet x, const int32_t* mask) {
  return eigen::pand(x, load(reinterpret_cast<const float*>(mask)));
}

inline Packet clamped(Packet x, Clamp limits) {
  return eigen::pmin(eigen::pmax(x, splat(limits.low)), splat(limits.high));
}

/// Into the second-level cache. The address need not be valid.
inline void prefetch(const float* base, int64_t offset) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(base) + offset * sizeof(float);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

}  // namespace onnxquant::compute
