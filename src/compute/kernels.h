// The inner loops, which are built once for each instruction set. Blocking, threads and memory are
// the business of their callers.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "onnxquant/compute/convolution.h"
#include "onnxquant/compute/vector.h"

namespace onnxquant::compute {

constexpr int kMostLanes = 16;

constexpr int64_t divide_up(int64_t value, int64_t step) { return (value + step - 1) / step; }
constexpr int64_t round_up(int64_t value, int64_t step) { return divide_up(value, step) * step; }

/// Rows of floats that will be read soon.
struct Region {
  const float* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;
};

/// The right operand of a product, cut into panels of Kernels::panel_columns. Rows are readable up
/// to the end of their last vector.
struct Panels {
  float* data;
  int64_t row_stride;
  int64_t panel_stride;
};

/// c = clamp(start + a * b), where the start is c itself, a bias for each row, or zero.
struct Block {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  const float* a;
  int64_t a_stride;
  Panels b;
  float* c;
  int64_t c_stride;
  bool accumulate = false;
  const float* bias = nullptr;
  Clamp clamp;
  /// Fetched into the cache meanwhile.
  Region upcoming;
};

/// `count` floats that move together.
struct Piece {
  int64_t from;
  int64_t to;
  int64_t count;
};

/// How many pieces Kernels::filter and Kernels::pool work on at once.
constexpr int kPiecesAtOnce = 8;

/// y[piece.to + i] reduces x[piece.from + i + tap] over the taps. A piece is at most one vector,
/// and a whole one is readable.
struct Stencil {
  std::span<const Piece> pieces;
  std::span<const int64_t> taps;
};

/// A 3x3 or 5x5 filter with a stride of 1 or 2 over a plane without padding.
struct SquareFilter {
  /// So many floats before and after each row are read and then masked.
  static constexpr int64_t kMargin = 2 * kMostLanes + 8;

  int64_t size;
  int64_t stride;
  int64_t height;
  int64_t width;
  int64_t output_height;
  int64_t output_width;
  /// The padding.
  int64_t top;
  int64_t left;
  /// By vector of outputs, column of the filter and lane: all bits set inside the input.
  const int32_t* column_masks;
  /// Stands in for the rows of the padding.
  const float* zeros;
  Clamp clamp;
};

/// Winograd's F(4x4, 3x3) makes 4x4 outputs from 6x6 inputs with 36 multiplications.
constexpr int kTileOutputs = 4;
constexpr int kTileInputs = 6;
constexpr int kTilePositions = kTileInputs * kTileInputs;

/// A tile for each lane. Offsets count from the start of a channel in the first image.
struct TileGroup {
  /// All bits are set for the rows and columns that lie inside the input.
  int32_t row_masks[kTileInputs][kMostLanes];
  int32_t column_masks[kTileInputs][kMostLanes];
  int64_t input_offsets[kMostLanes];
  int64_t output_offsets[kMostLanes];
  /// How much of the tile lies inside the output.
  int32_t output_rows[kMostLanes];
  int32_t output_columns[kMostLanes];
};

struct Kernels {
  int lanes;
  int strip_rows;
  int panel_columns;

  void (*multiply)(const Block& block);
  void (*pack)(const Region& source, const Panels& panels);
  /// Row r of one panel is made of the pieces at x + row_offsets[r]. Each moves a whole vector.
  void (*gather)(const float* x, std::span<const int64_t> row_offsets,
                 std::span<const Piece> pieces, float* panel);
  decltype(&compute::transpose) transpose;

  /// y[piece.to + i] = x[piece.from + i * step].
  void (*copy_pieces)(std::span<const Piece> pieces, int64_t step, const float* x, float* y);
  void (*filter)(const Stencil& stencil, const float* weights, float bias, Clamp clamp,
                 const float* x, float* y);
  void (*filter_square)(const SquareFilter& filter, const float* weights, float bias,
                        const float* x, float* y);
  void (*pool)(const Stencil& stencil, Pooling pooling, const float* x, float* y);

  /// Winograd's transforms. The 36 positions of a tile lie `stride` apart, each a whole vector.
  void (*transform_filters)(const float* filters, int64_t count, float* positions, int64_t stride);
  /// Reads all 6x6 places of a tile, even those that it masks. `ahead` is the offset to prefetch.
  void (*transform_input)(const TileGroup& tiles, const float* x, int64_t width, int64_t ahead,
                          float* positions, int64_t stride);
  void (*transform_output)(const TileGroup& tiles, const float* positions, int64_t stride,
                           float bias, Clamp clamp, float* y, int64_t width);

  decltype(&compute::clamp) clamp;
  decltype(&compute::copy_outside) copy_outside;
  decltype(&compute::apply) apply;
  decltype(&compute::combine) combine;
  decltype(&compute::rescale) rescale;
  decltype(&compute::softmax) softmax;
  decltype(&compute::fake_quantize) fake_quantize;
  /// Writes the low byte of each integer.
  void (*quantize)(std::span<const float> x, Grid grid, uint8_t* q);
  /// Reads each byte with the bits of `flip` inverted.
  void (*dequantize)(std::span<const uint8_t> q, uint8_t flip, float scale, int32_t zero_point,
                     float* y);

  decltype(&compute::summarize) summarize;
  decltype(&compute::sum) sum;
  decltype(&compute::sum_of_squares) sum_of_squares;
};

struct Build {
  std::string_view name;
  Kernels table;
};

/// Those of the active instruction set.
const Kernels& kernels();

}  // namespace onnxquant::compute
