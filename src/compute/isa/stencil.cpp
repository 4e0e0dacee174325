// Stencils: direct convolution and pooling over one plane, with neighbouring outputs in the lanes.
// A depthwise filter reads one channel, so as a matrix product it would leave the registers idle.
#include <algorithm>

#define HWY_TARGET_INCLUDE "isa/stencil.cpp"
#include <hwy/foreach_target.h>

#include "packet.h"

HWY_BEFORE_NAMESPACE();
namespace onnxquant::compute::HWY_NAMESPACE {
namespace {

HWY_INLINE Packet even_lanes(Packet low, Packet high) { return hn::ConcatEven(kTag, high, low); }

void copy_all(const float* x, float* y, int64_t count) {
  for (; count > kLanes; count -= kLanes, x += kLanes, y += kLanes) store(y, load(x));
  store_first(y, load_first(x, count), count);
}

void copy_every_other(const float* x, float* y, int64_t count) {
  for (; count > kLanes; count -= kLanes, x += 2 * kLanes, y += kLanes) {
    store(y, even_lanes(load(x), load(x + kLanes)));
  }
  const int64_t reach = 2 * count - 1;
  const Packet low = load_first(x, std::min<int64_t>(reach, kLanes));
  const Packet high = reach > kLanes ? load_first(x + kLanes, reach - kLanes) : low;
  store_first(y, even_lanes(low, high), count);
}

void copy_pieces(std::span<const Piece> pieces, int64_t step, const float* x, float* y) {
  for (const auto [from, to, count] : pieces) {
    if (step == 1) {
      copy_all(x + from, y + to, count);
    } else if (step == 2) {
      copy_every_other(x + from, y + to, count);
    } else {
      for (int64_t i = 0; i < count; ++i) y[to + i] = x[from + i * step];
    }
  }
}

/// fold(total, values, tap) takes in one tap. Several pieces at once hide its latency.
template <class Fold>
void reduce(const Stencil& stencil, float start, Clamp clamp, const float* x, float* y, Fold fold) {
  const auto [pieces, taps] = stencil;
  for (size_t first = 0; first < pieces.size(); first += kPiecesAtOnce) {
    Packet totals[kPiecesAtOnce];
    const float* sources[kPiecesAtOnce];
    HWY_UNROLL(8)
    for (int i = 0; i < kPiecesAtOnce; ++i) {
      totals[i] = splat(start);
      sources[i] = x + pieces[first + i].from;
    }
    for (size_t tap = 0; tap < taps.size(); ++tap) {
      HWY_UNROLL(8)
      for (int i = 0; i < kPiecesAtOnce; ++i) {
        totals[i] = fold(totals[i], load(sources[i] + taps[tap]), tap);
      }
    }
    HWY_UNROLL(8)
    for (int i = 0; i < kPiecesAtOnce; ++i) {
      store_first(y + pieces[first + i].to, clamped(totals[i], clamp), pieces[first + i].count);
    }
  }
}

void filter(const Stencil& stencil, const float* weights, float bias, Clamp clamp, const float* x,
            float* y) {
  reduce(stencil, bias, clamp, x, y, [=](Packet total, Packet values, size_t tap) HWY_ATTR {
    return hn::MulAdd(values, splat(weights[tap]), total);
  });
}

/// Several rows of outputs share each vector that is loaded. Seven divides the usual heights.
constexpr int kRowsAtOnce = 7;

template <int kSize, int kStride>
void filter_rows(const SquareFilter& filter, const float* const* rows, const float* weights,
                 float bias, int64_t output_rows, float* y) {
  const int32_t* mask = filter.column_masks;
  const int64_t width = filter.output_width;
  const Clamp clamp = filter.clamp;
  for (int64_t column = 0; column < width; column += kLanes) {
    const int64_t start = column * kStride - filter.left;
    HWY_UNROLL(14)
    for (int row = 0; row < kRowsAtOnce * kStride; ++row) {
      const int64_t ahead = start + (kRowsAtOnce * kStride + kSize - 1) * filter.width;
      for (int part = 0; part < kStride; ++part) prefetch(rows[row], ahead + part * kLanes);
    }
    Packet sums[kRowsAtOnce];
    for (Packet& sum : sums) sum = splat(bias);
    HWY_UNROLL(1)
    for (int across = 0; across < kSize; ++across, mask += kLanes) {
      HWY_UNROLL(17)
      for (int row = 0; row < (kRowsAtOnce - 1) * kStride + kSize; ++row) {
        const float* from = rows[row] + start + across;
        const Packet values =
            masked(kStride == 1 ? load(from) : even_lanes(load(from), load(from + kLanes)), mask);
        HWY_UNROLL(7)
        for (int output = 0; output < kRowsAtOnce; ++output) {
          const int down = row - output * kStride;
          if (down < 0 || down >= kSize) continue;
          sums[output] = hn::MulAdd(values, splat(weights[down * kSize + across]), sums[output]);
        }
      }
    }
    const int64_t lanes = std::min<int64_t>(kLanes, width - column);
    HWY_UNROLL(7)
    for (int output = 0; output < kRowsAtOnce; ++output) {
      if (output >= output_rows) break;
      store_first(y + output * width + column, clamped(sums[output], clamp), lanes);
    }
  }
}

void filter_square(const SquareFilter& filter, const float* weights, float bias, const float* x,
                   float* y) {
  const auto run = filter.size == 3 ? (filter.stride == 1 ? filter_rows<3, 1> : filter_rows<3, 2>)
                                    : (filter.stride == 1 ? filter_rows<5, 1> : filter_rows<5, 2>);
  const float* rows[(kRowsAtOnce - 1) * 2 + 5];
  for (int64_t first = 0; first < filter.output_height; first += kRowsAtOnce) {
    for (int64_t i = 0; i < (kRowsAtOnce - 1) * filter.stride + filter.size; ++i) {
      const int64_t row = first * filter.stride - filter.top + i;
      rows[i] = row >= 0 && row < filter.height ? x + row * filter.width : filter.zeros;
    }
    run(filter, rows, weights, bias, filter.output_height - first, y + first * filter.output_width);
  }
}

void pool_plane(const Stencil& stencil, Pooling pooling, const float* x, float* y) {
  if (pooling == Pooling::kSum) {
    reduce(stencil, 0, {}, x, y,
           [](Packet total, Packet values, size_t) HWY_ATTR { return total + values; });
  } else {
    reduce(stencil, -kInfinity, {}, x, y,
           [](Packet total, Packet values, size_t) HWY_ATTR { return greater(total, values); });
  }
}

}  // namespace

void add_stencil_kernels(Kernels& table) {
  table.copy_pieces = copy_pieces;
  table.filter = filter;
  table.filter_square = filter_square;
  table.pool = pool_plane;
}

}  // namespace onnxquant::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
