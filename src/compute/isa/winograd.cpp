// The transforms of Winograd's F(4x4, 3x3), with one tile or filter in each lane. They interpolate
// at 0, +-a, +-b and infinity; 5/8 and 3/2 lose fewer digits than the usual 1 and 2.
#include <algorithm>
#include <array>

#define HWY_TARGET_INCLUDE "isa/winograd.cpp"
#include <hwy/foreach_target.h>

#include "packet.h"

HWY_BEFORE_NAMESPACE();
namespace onnxquant::compute::HWY_NAMESPACE {
namespace {

constexpr float kA = 0.625F;
constexpr float kB = 1.5F;
constexpr float kA2 = kA * kA;
constexpr float kB2 = kB * kB;

using Six = std::array<Packet, 6>;
constexpr hn::Full128<float> kQuadTag;

HWY_INLINE Packet add_scaled(Packet sum, float factor, Packet x) {
  return hn::MulAdd(splat(factor), x, sum);
}

HWY_INLINE Six spread_filter(Packet g0, Packet g1, Packet g2) {
  constexpr float kScaleA = 1 / (2 * kA2 * (kA2 - kB2));
  constexpr float kScaleB = 1 / (2 * kB2 * (kB2 - kA2));
  const Packet even_a = add_scaled(g0, kA2, g2) * splat(kScaleA);
  const Packet even_b = add_scaled(g0, kB2, g2) * splat(kScaleB);
  return {g0 * splat(1 / (kA2 * kB2)),           add_scaled(even_a, kA * kScaleA, g1),
          add_scaled(even_a, -kA * kScaleA, g1), add_scaled(even_b, kB * kScaleB, g1),
          add_scaled(even_b, -kB * kScaleB, g1), g2};
}

HWY_INLINE Six spread_input(const Six& d) {
  const Packet even_a = add_scaled(d[4], -kB2, d[2]);
  const Packet odd_a = add_scaled(d[3], -kB2, d[1]);
  const Packet even_b = add_scaled(d[4], -kA2, d[2]);
  const Packet odd_b = add_scaled(d[3], -kA2, d[1]);
  return {add_scaled(add_scaled(d[4], -(kA2 + kB2), d[2]), kA2 * kB2, d[0]),
          add_scaled(even_a, kA, odd_a),
          add_scaled(even_a, -kA, odd_a),
          add_scaled(even_b, kB, odd_b),
          add_scaled(even_b, -kB, odd_b),
          add_scaled(add_scaled(d[5], -(kA2 + kB2), d[3]), kA2 * kB2, d[1])};
}

HWY_INLINE Four collect_output(const Six& m) {
  const Packet even_a = m[1] + m[2];
  const Packet odd_a = m[1] - m[2];
  const Packet even_b = m[3] + m[4];
  const Packet odd_b = m[3] - m[4];
  return {m[0] + even_a + even_b, add_scaled(odd_a * splat(kA), kB, odd_b),
          add_scaled(even_a * splat(kA2), kB2, even_b),
          add_scaled(add_scaled(m[5], kA * kA2, odd_a), kB * kB2, odd_b)};
}

/// Quad q is the four floats at address_of(first + 4 * q).
template <int kLast = kQuads - 1, class Address>
HWY_INLINE Packet join_quads(const Address& address_of, int first) {
  const auto quad = hn::LoadU(kQuadTag, address_of(first + 4 * kLast));
  if constexpr (kLast == 0) {
    return hn::ResizeBitCast(kTag, quad);
  } else {
    return hn::InsertBlock<kLast>(join_quads<kLast - 1>(address_of, first), quad);
  }
}

/// Lane i of packet j is address_of(i)[j].
template <class Address>
HWY_INLINE Four load_quads(const Address& address_of) {
  return transpose_quads({join_quads(address_of, 0), join_quads(address_of, 1),
                          join_quads(address_of, 2), join_quads(address_of, 3)});
}

template <class Address>
HWY_INLINE void transform_some_filters(const Address& filter_of, float* positions, int64_t stride) {
  const Four g0123 = load_quads(filter_of);
  const Four g4567 = load_quads([&](int lane) { return filter_of(lane) + 4; });
  const Four g5678 = load_quads([&](int lane) { return filter_of(lane) + 5; });
  const Six left = spread_filter(g0123[0], g0123[3], g4567[2]);
  const Six middle = spread_filter(g0123[1], g4567[0], g4567[3]);
  const Six right = spread_filter(g0123[2], g4567[1], g5678[3]);
  HWY_UNROLL(6)
  for (int row = 0; row < 6; ++row) {
    const Six values = spread_filter(left[row], middle[row], right[row]);
    HWY_UNROLL(6)
    for (int column = 0; column < 6; ++column, positions += stride)
      store(positions, values[column]);
  }
}

void transform_filters(const float* filters, int64_t count, float* positions, int64_t stride) {
  int64_t first = 0;
  for (; first + kLanes <= count; first += kLanes) {
    transform_some_filters([&](int lane) { return filters + (first + lane) * 9; },
                           positions + first, stride);
  }
  if (first == count) return;
  transform_some_filters([&](int lane) { return filters + std::min(first + lane, count - 1) * 9; },
                         positions + first, stride);
}

void transform_input(const TileGroup& tiles, const float* x, int64_t width, int64_t ahead,
                     float* positions, int64_t stride) {
  Six rows[6];
  for (int row = 0; row < 6; ++row) {
    const auto row_of = [&](int lane) { return x + (row * width + tiles.input_offsets[lane]); };
    for (int lane = 3; lane < kLanes; lane += 4) prefetch(row_of(lane), ahead);
    const Four left = load_quads(row_of);
    const Four right = load_quads([&](int lane) { return row_of(lane) + 2; });
    Six values = {left[0], left[1], left[2], left[3], right[2], right[3]};
    HWY_UNROLL(6)
    for (int column = 0; column < 6; ++column) {
      values[column] =
          masked(masked(values[column], tiles.column_masks[column]), tiles.row_masks[row]);
    }
    rows[row] = spread_input(values);
  }
  for (int column = 0; column < 6; ++column) {
    const Six values = spread_input({rows[0][column], rows[1][column], rows[2][column],
                                     rows[3][column], rows[4][column], rows[5][column]});
    HWY_UNROLL(6)
    for (int row = 0; row < 6; ++row) store(positions + (row * 6 + column) * stride, values[row]);
  }
}

void store_tile(const TileGroup& tiles, int lane, const float* values, float* y, int64_t width) {
  const int rows = tiles.output_rows[lane];
  const int columns = tiles.output_columns[lane];
  y += tiles.output_offsets[lane];
  if (rows == 4 && columns == 4) [[likely]] {
    for (int row = 0; row < 4; ++row) {
      std::memcpy(y + row * width, values + row * 4 * kLanes, 4 * sizeof(float));
    }
    return;
  }
  for (int row = 0; row < rows; ++row) {
#if HWY_TARGET == HWY_AVX3
    hn::StoreN(hn::LoadU(kQuadTag, values + row * 4 * kLanes), kQuadTag, y + row * width, columns);
#else
    HWY_UNROLL(4)
    for (int column = 0; column < 4; ++column) {
      if (column < columns) y[row * width + column] = values[row * 4 * kLanes + column];
    }
#endif
  }
}

void transform_output(const TileGroup& tiles, const float* positions, int64_t stride, float bias,
                      Clamp clamp, float* y, int64_t width) {
  Four columns[6];
  HWY_UNROLL(6)
  for (int column = 0; column < 6; ++column) {
    const auto at = [&](int row) HWY_ATTR { return load(positions + (row * 6 + column) * stride); };
    columns[column] = collect_output({at(0), at(1), at(2), at(3), at(4), at(5)});
  }
  // By row, lane within a quad, quad and column.
  alignas(Packet) float outputs[4][4][kQuads][4];
  HWY_UNROLL(4)
  for (int row = 0; row < 4; ++row) {
    Four values = collect_output({columns[0][row], columns[1][row], columns[2][row],
                                  columns[3][row], columns[4][row], columns[5][row]});
    for (Packet& value : values) value = clamped(value + splat(bias), clamp);
    values = transpose_quads(values);
    std::memcpy(outputs[row], values.data(), sizeof values);
  }
  const float* first = reinterpret_cast<const float*>(outputs);
  for (int lane = 0; lane < kLanes; ++lane) {
    store_tile(tiles, lane, first + lane % 4 * kLanes + lane / 4 * 4, y, width);
  }
}

}  // namespace

void add_winograd_kernels(Kernels& table) {
  table.transform_filters = transform_filters;
  table.transform_input = transform_input;
  table.transform_output = transform_output;
}

}  // namespace onnxquant::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
