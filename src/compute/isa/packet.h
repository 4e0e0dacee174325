// A packet is Highway's widest vector of floats. Each file of this folder is compiled once for each
// instruction set, in a namespace of that name, and sees this header anew each time.
#if defined(ONNXQUANT_PACKET_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXQUANT_PACKET_H
#undef ONNXQUANT_PACKET_H
#else
#define ONNXQUANT_PACKET_H
#endif

#include <hwy/highway.h>

#include <array>
#include <cstring>

#include "kernels.h"

HWY_BEFORE_NAMESPACE();
namespace onnxquant::compute::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Each file of this folder fills in its part of the table.
void add_matrix_kernels(Kernels& table);
void add_stencil_kernels(Kernels& table);
void add_winograd_kernels(Kernels& table);
void add_vector_kernels(Kernels& table);

constexpr hn::ScalableTag<float> kTag;
/// `Packet{}` is not zero on every CPU.
using Packet = hn::Vec<hn::ScalableTag<float>>;
constexpr int kLanes = hn::MaxLanes(kTag);
static_assert(kLanes >= 4 && kLanes <= kMostLanes);

HWY_INLINE Packet splat(float value) { return hn::Set(kTag, value); }
HWY_INLINE Packet load(const float* from) { return hn::LoadU(kTag, from); }
HWY_INLINE void store(float* to, Packet value) { hn::StoreU(value, kTag, to); }

/// Only with AVX-512 is part of a packet as cheap to move as a whole one.
HWY_INLINE bool is_better_whole(int64_t count) { return HWY_TARGET != HWY_AVX3 && count == kLanes; }

/// The other lanes are zero. `count` is from 0 to kLanes.
HWY_INLINE Packet load_first(const float* from, int64_t count) {
  return is_better_whole(count) ? load(from) : hn::LoadN(kTag, from, count);
}

HWY_INLINE void store_first(float* to, Packet value, int64_t count) {
  if (is_better_whole(count)) return store(to, value);
#if HWY_TARGET == HWY_AVX2
  // AVX2's masked store is slow on AMD's CPUs.
  const char* from = reinterpret_cast<const char*>(&value);
  HWY_UNROLL(3)
  for (int part = kLanes / 2; part > 0; part /= 2) {
    if ((count & part) == 0) continue;
    std::memcpy(to, from, part * sizeof(float));
    to += part;
    from += part * sizeof(float);
  }
#else
  hn::StoreN(value, kTag, to, count);
#endif
}

HWY_INLINE Packet masked(Packet x, const int32_t* mask) {
  return hn::And(x, load(reinterpret_cast<const float*>(mask)));
}

/// These give `a` if either is NaN, which hn::Min and hn::Max do only on x86.
HWY_INLINE Packet lesser(Packet a, Packet b) {
  return HWY_ARCH_X86 ? hn::Min(b, a) : hn::IfThenElse(b < a, b, a);
}
HWY_INLINE Packet greater(Packet a, Packet b) {
  return HWY_ARCH_X86 ? hn::Max(b, a) : hn::IfThenElse(a < b, b, a);
}

HWY_INLINE Packet clamped(Packet x, Clamp limits) {
  return lesser(greater(x, splat(limits.low)), splat(limits.high));
}

/// A quad is four neighbouring lanes, which Highway calls a block.
constexpr int kQuads = kLanes / 4;
using Four = std::array<Packet, 4>;

/// Transposes each 4x4 square that the four packets' quads form.
HWY_INLINE Four transpose_quads(const Four& x) {
  const Packet low02 = hn::InterleaveLower(kTag, x[0], x[2]);
  const Packet high02 = hn::InterleaveUpper(kTag, x[0], x[2]);
  const Packet low13 = hn::InterleaveLower(kTag, x[1], x[3]);
  const Packet high13 = hn::InterleaveUpper(kTag, x[1], x[3]);
  return {hn::InterleaveLower(kTag, low02, low13), hn::InterleaveUpper(kTag, low02, low13),
          hn::InterleaveLower(kTag, high02, high13), hn::InterleaveUpper(kTag, high02, high13)};
}

/// A quad of `a`, then one of `b`, and so on, from the lower (0) or the upper (1) half of each.
template <int kHalf>
HWY_INLINE Packet interleave_quads(Packet a, Packet b) {
  if constexpr (kQuads <= 2) {
    return kHalf == 0 ? hn::ConcatLowerLower(kTag, b, a) : hn::ConcatUpperUpper(kTag, b, a);
  } else {
    static constexpr auto kSources = [] {
      std::array<int32_t, kLanes> sources{};
      for (int lane = 0; lane < kLanes; ++lane) {
        sources[lane] = lane / 4 % 2 * kLanes + kHalf * kLanes / 2 + lane / 8 * 4 + lane % 4;
      }
      return sources;
    }();
    return hn::TwoTablesLookupLanes(kTag, a, b, hn::SetTableIndices(kTag, kSources.data()));
  }
}

/// Into the second-level cache, where hwy::Prefetch would crowd the first. The address need not be
/// valid.
HWY_INLINE void prefetch(const float* base, int64_t offset) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(base) + offset * sizeof(float);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

}  // namespace onnxquant::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
