// The micro-kernel of a blocked GEMM, and the packing that feeds it. A product is made of tiles
// that stay in registers: a strip of a's rows, read in place, times a panel of b's columns. Each
// sum runs along the depth in order, however the work is cut up. Most of a run's time is spent
// here.
#include <algorithm>
#include <array>
#include <utility>

#define HWY_TARGET_INCLUDE "isa/matrix.cpp"
#include <hwy/foreach_target.h>

#include "packet.h"

HWY_BEFORE_NAMESPACE();
namespace onnxquant::compute::HWY_NAMESPACE {
namespace {

// A tile, a row of the panel and one factor must fit in the 32 or 16 registers.
#if HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64
constexpr int kStripRows = 8;
constexpr int kPanelPackets = 3;
#elif HWY_NATIVE_FMA
constexpr int kStripRows = 6;
constexpr int kPanelPackets = 2;
#else
constexpr int kStripRows = 4;
constexpr int kPanelPackets = 2;
#endif
constexpr int kPanelColumns = kPanelPackets * kLanes;
constexpr int64_t kLineFloats = 16;
constexpr int64_t kStepsPerPrefetch = 16;

/// Fetches a region bit by bit, so that the waiting for memory hides behind the arithmetic.
class Prefetcher {
 public:
  Prefetcher(const Region& region, int64_t calls) : region_(region) {
    const int64_t lines = region.rows * divide_up(region.columns, kLineFloats);
    lines_per_call_ = std::min(divide_up(lines, calls), 2 * kStepsPerPrefetch);
  }

  void advance() {
    for (int64_t line = 0; line < lines_per_call_ && region_.rows > 0; ++line) {
      prefetch(region_.data, row_start_ + column_);
      column_ += kLineFloats;
      if (column_ < region_.columns) continue;
      column_ = 0;
      row_start_ += region_.stride;
      --region_.rows;
    }
  }

 private:
  Region region_;
  int64_t lines_per_call_;
  int64_t row_start_ = 0;
  int64_t column_ = 0;
};

struct Tile {
  const float* a;
  const float* b;
  float* c;
  const float* bias;
  int64_t columns;
};

template <int kRows, int kPackets>
void multiply_tile(const Block& block, const Tile& tile, Prefetcher& next_a, Prefetcher& next_b) {
  const int64_t last_lanes = tile.columns - (kPackets - 1) * kLanes;
  const int64_t a_stride = block.a_stride;
  const int64_t b_stride = block.b.row_stride;
  const int64_t c_stride = block.c_stride;
  Packet sums[kRows][kPackets];
  HWY_UNROLL(8)
  for (int row = 0; row < kRows; ++row) {
    HWY_UNROLL(4)
    for (int p = 0; p < kPackets; ++p) {
      const float* c = tile.c + row * c_stride + p * kLanes;
      sums[row][p] = !block.accumulate  ? splat(tile.bias ? tile.bias[row] : 0)
                     : p + 1 < kPackets ? load(c)
                                        : load_first(c, last_lanes);
    }
  }

  const float* a = tile.a;
  const float* b = tile.b;
  for (int64_t left = block.depth; left > 0; left -= kStepsPerPrefetch) {
    next_a.advance();
    next_b.advance();
    for (const float* end = a + std::min(left, kStepsPerPrefetch); a < end; ++a, b += b_stride) {
      Packet columns[kPackets];
      HWY_UNROLL(4)
      for (int p = 0; p < kPackets; ++p) columns[p] = load(b + p * kLanes);
      HWY_UNROLL(8)
      for (int row = 0; row < kRows; ++row) {
        const Packet factor = splat(a[row * a_stride]);
        HWY_UNROLL(4)
        for (int p = 0; p < kPackets; ++p) {
          sums[row][p] = hn::MulAdd(factor, columns[p], sums[row][p]);
        }
      }
    }
  }

  const Clamp clamp = block.clamp;
  float* c = tile.c;
  HWY_UNROLL(8)
  for (int row = 0; row < kRows; ++row) {
    HWY_UNROLL(4)
    for (int p = 0; p < kPackets; ++p) {
      store_first(c + row * c_stride + p * kLanes, clamped(sums[row][p], clamp),
                  p + 1 < kPackets ? kLanes : last_lanes);
    }
  }
}

/// One column, with the lanes along the depth. tile.b is that column.
template <int kRows>
void multiply_column(const Block& block, const Tile& tile) {
  Packet sums[kRows];
  for (Packet& sum : sums) sum = splat(0);
  for (int64_t step = 0; step < block.depth; step += kLanes) {
    const int64_t count = std::min<int64_t>(kLanes, block.depth - step);
    const Packet column = load_first(tile.b + step, count);
    HWY_UNROLL(8)
    for (int row = 0; row < kRows; ++row) {
      const Packet factors = load_first(tile.a + row * block.a_stride + step, count);
      sums[row] = hn::MulAdd(factors, column, sums[row]);
    }
  }
  HWY_UNROLL(8)
  for (int row = 0; row < kRows; ++row) {
    float& c = tile.c[row * block.c_stride];
    const float start = block.accumulate ? c : tile.bias ? tile.bias[row] : 0;
    c = std::min(std::max(start + hn::ReduceSum(kTag, sums[row]), block.clamp.low),
                 block.clamp.high);
  }
}

struct StripKernels {
  std::array<decltype(&multiply_tile<1, 1>), kPanelPackets> tiles;
  decltype(&multiply_column<1>) column;
};

template <int kRows, int... packet>
constexpr StripKernels strip_kernels(std::integer_sequence<int, packet...> /*packets*/) {
  return {{multiply_tile<kRows, packet + 1>...}, multiply_column<kRows>};
}

constexpr auto kStripKernels = []<int... row>(std::integer_sequence<int, row...>) {
  return std::array{strip_kernels<row + 1>(std::make_integer_sequence<int, kPanelPackets>())...};
}(std::make_integer_sequence<int, kStripRows>());

/// The last few columns, if they would leave most of a packet idle, as 7x7 and 14x14 images do.
struct LooseColumns {
  static constexpr int64_t kMost = kLanes / 4;
  static constexpr int64_t kDeepest = 1024;

  explicit LooseColumns(const Block& block) : count(block.columns % kLanes) {
    if (count > kMost || block.depth < 4 * kLanes || block.depth > kDeepest) count = 0;
    const int64_t first = block.columns - count;
    for (int64_t column = 0; column < count; ++column) {
      const float* from = block.b.data + first / kPanelColumns * block.b.panel_stride +
                          first % kPanelColumns + column;
      for (int64_t step = 0; step < block.depth; ++step) {
        values[column][step] = from[step * block.b.row_stride];
      }
    }
  }

  int64_t count;
  alignas(Packet) float values[kMost][kDeepest];
};

void multiply(const Block& block) {
  const LooseColumns loose(block);
  const int64_t tiled_columns = block.columns - loose.count;
  const int64_t calls_per_strip = divide_up(block.depth, kStepsPerPrefetch) *
                                  std::max<int64_t>(tiled_columns / kPanelColumns, 1);
  Prefetcher next_b(block.upcoming, calls_per_strip * divide_up(block.rows, kStripRows));
  for (int64_t row = 0; row < block.rows; row += kStripRows) {
    const int64_t rows = std::min<int64_t>(kStripRows, block.rows - row);
    const StripKernels& strip = kStripKernels[rows - 1];
    const float* a = block.a + row * block.a_stride;
    const float* bias = block.bias ? block.bias + row : nullptr;
    float* c = block.c + row * block.c_stride;
    const int64_t next_rows = std::min<int64_t>(kStripRows, block.rows - row - rows);
    const float* next_strip = next_rows > 0 ? a + rows * block.a_stride : nullptr;
    Prefetcher next_a({next_strip, next_rows, block.depth, block.a_stride}, calls_per_strip);
    for (int64_t column = 0; column < tiled_columns; column += kPanelColumns) {
      const int64_t columns = std::min<int64_t>(kPanelColumns, tiled_columns - column);
      const float* b = block.b.data + column / kPanelColumns * block.b.panel_stride;
      strip.tiles[(columns - 1) / kLanes](block, {a, b, c + column, bias, columns}, next_a, next_b);
    }
    for (int64_t column = 0; column < loose.count; ++column) {
      strip.column(block, {a, loose.values[column], c + tiled_columns + column, bias, 1});
    }
  }
}

void pack(const Region& source, const Panels& panels) {
  const auto [data, rows, columns, stride] = source;
  const auto [packed, row_stride, panel_stride] = panels;
  for (int64_t row = 0; row < rows; ++row) {
    const float* from = data + row * stride;
    float* to = packed + row * row_stride;
    int64_t left = columns;
    for (; left >= kPanelColumns; left -= kPanelColumns) {
      for (int lane = 0; lane < kPanelColumns; lane += kLanes) store(to + lane, load(from + lane));
      from += kPanelColumns;
      to += panel_stride;
    }
    for (int64_t lane = 0; lane < left; lane += kLanes) {
      store(to + lane, load_first(from + lane, std::min<int64_t>(kLanes, left - lane)));
    }
  }
}

void gather(const float* x, std::span<const int64_t> row_offsets, std::span<const Piece> pieces,
            float* panel) {
  for (const int64_t offset : row_offsets) {
    for (const Piece& piece : pieces) store(panel + piece.to, load(x + offset + piece.from));
    panel += kPanelColumns;
  }
}

HWY_INLINE void transpose_square(const float* x, int64_t rows, int64_t columns, int64_t x_stride,
                                 float* y, int64_t y_stride) {
  // Each quad is transposed within itself, and then the quads change places.
  std::array<Four, kQuads> square;
  HWY_UNROLL(4)
  for (int quad = 0; quad < kQuads; ++quad) {
    HWY_UNROLL(4)
    for (int row = 4 * quad; row < 4 * quad + 4; ++row) {
      square[quad][row % 4] = row < rows ? load_first(x + row * x_stride, columns) : splat(0);
    }
    square[quad] = transpose_quads(square[quad]);
  }
  HWY_UNROLL(2)
  for (int round = 1; round < kQuads; round *= 2) {
    const auto before = square;
    HWY_UNROLL(8)
    for (int i = 0; i < kLanes / 2; ++i) {
      const Packet a = before[i / 4][i % 4], b = before[i / 4 + kQuads / 2][i % 4];
      square[i / 4 * 2][i % 4] = interleave_quads<0>(a, b);
      square[i / 4 * 2 + 1][i % 4] = interleave_quads<1>(a, b);
    }
  }
  HWY_UNROLL(16)
  for (int column = 0; column < kLanes; ++column) {
    if (column < columns) store_first(y + column * y_stride, square[column / 4][column % 4], rows);
  }
}

void transpose_matrix(const float* x, int64_t rows, int64_t columns, int64_t x_stride, float* y,
                      int64_t y_stride) {
  constexpr int64_t kBand = 64;
  for (int64_t band = 0; band < rows; band += kBand) {
    for (int64_t column = 0; column < columns; column += kLanes) {
      for (int64_t row = band; row < std::min(rows, band + kBand); row += kLanes) {
        const float* from = x + row * x_stride + column;
        float* to = y + column * y_stride + row;
        if (row + kLanes <= rows && column + kLanes <= columns) {
          transpose_square(from, kLanes, kLanes, x_stride, to, y_stride);
        } else {
          transpose_square(from, std::min<int64_t>(kLanes, rows - row),
                           std::min<int64_t>(kLanes, columns - column), x_stride, to, y_stride);
        }
      }
    }
  }
}

}  // namespace

void add_matrix_kernels(Kernels& table) {
  table.lanes = kLanes;
  table.strip_rows = kStripRows;
  table.panel_columns = kPanelColumns;
  table.multiply = multiply;
  table.pack = pack;
  table.gather = gather;
  table.transpose = transpose_matrix;
}

}  // namespace onnxquant::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
