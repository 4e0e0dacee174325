// Windows over one padded plane: depthwise convolution and pooling.
#include <algorithm>

#include "packet.h"

namespace onnxquant::compute {
namespace {

constexpr int even_lane(int lane) { return 2 * lane; }

void copy_all(const float* x, float* y, int64_t count) {
  for (; count > kLanes; count -= kLanes, x += kLanes, y += kLanes) store(y, load(x));
  store_first(y, load_first(x, count), count);
}

void copy_every_other(const float* x, float* y, int64_t count) {
  for (; count > kLanes; count -= kLanes, x += 2 * kLanes, y += kLanes) {
    store(y, shuffle<even_lane>(load(x), load(x + kLanes)));
  }
  const int64_t reach = 2 * count - 1;
  const Packet low = load_first(x, std::min<int64_t>(reach, kLanes));
  const Packet high = reach > kLanes ? load_first(x + kLanes, reach - kLanes) : low;
  store_first(y, shuffle<even_lane>(low, high), count);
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
#pragma GCC unroll 8
    for (int i = 0; i < kPiecesAtOnce; ++i) {
      totals[i] = splat(start);
      sources[i] = x + pieces[first + i].from;
    }
    for (size_t tap = 0; tap < taps.size(); ++tap) {
#pragma GCC unroll 8
      for (int i = 0; i < kPiecesAtOnce; ++i) {
        totals[i] = fold(totals[i], load(sources[i] + taps[tap]), tap);
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < kPiecesAtOnce; ++i) {
      store_first(y + pieces[first + i].to, clamped(totals[i], clamp), pieces[first + i].count);
    }
  }
}

void filter(const Stencil& stencil, const float* weights, float bias, Clamp clamp, const float* x,
            float* y) {
  reduce(stencil, bias, clamp, x, y, [=](Packet total, Packet values, size_t tap) {
    return multiply_add(values, splat(weights[tap]), total);
  });
}

void pool_plane(const Stencil& stencil, Pooling pooling, const float* x, float* y) {
  if (pooling == Pooling::kSum) {
    reduce(stencil, 0, {}, x, y,
           [](Packet total, Packet values, size_t) { return total + values; });
  } else {
    reduce(stencil, -kInfinity, {}, x, y,
           [](Packet total, Packet values, size_t) { return values > total ? values : total; });
  }
}

}  // namespace

void add_stencil_kernels(Kernels& table) {
  table.copy_pieces = copy_pieces;
  table.filter = filter;
  table.pool = pool_plane;
}

}  // namespace onnxquant::compute
