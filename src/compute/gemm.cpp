// Blocked GEMM, after Goto's scheme: the product is cut into patches that fit the cache, and those
// into tiles that fit the registers. Here a is read in place, and b is packed a patch at a time
// while the next patch is being fetched, so a model's weights are in memory only once. A BLAS
// library would not take a convolution's windows as b, nor promise the same bits on any number of
// threads.
#include "onnxquant/compute/gemm.h"

#include <algorithm>
#include <optional>

#include "onnxquant/support/parallel.h"
#include "product.h"
#include "scratch.h"

namespace onnxquant::compute {
namespace {

/// A packed patch stays in the second-level cache, which is larger where vectors are wider.
constexpr int64_t kPatchFloatsPerLane = 4096;
constexpr int64_t kShallowestPatch = 128;
constexpr int64_t kDeepestPatch = 1024;
/// How many rows of a transposed `a` are turned around at a time.
constexpr int64_t kTurnedRows = 192;
constexpr int64_t kLeastWorkPerThread = 1 << 19;

/// The size, a multiple of `step`, that cuts `total` into equal parts of about `most` or less.
int64_t even_part(int64_t total, int64_t most, int64_t step) {
  return round_up(divide_up(total, divide_up(total, std::max(most / step, int64_t{1}) * step)),
                  step);
}

struct Blocking {
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

/// Only the depth affects rounding, so it alone must not depend on the thread count.
Blocking choose_blocking(const Product& product) {
  const Kernels& isa = kernels();
  const int64_t patch_floats = kPatchFloatsPerLane * isa.lanes;
  // Wide patches are fetched faster, but then c passes through the cache more often.
  const int64_t shallowest = product.m <= 256 ? kShallowestPatch : 2 * kShallowestPatch;
  const int64_t deepest =
      std::clamp(patch_floats / round_up(product.n, isa.panel_columns), shallowest, kDeepestPatch);
  const int64_t depth = std::min(product.k, even_part(product.k, deepest, kMostLanes));
  const int64_t widest = patch_floats / std::max(depth, kShallowestPatch);
  const double work = static_cast<double>(product.m) * product.n * product.k;
  const auto threads =
      static_cast<int64_t>(std::clamp<double>(work / kLeastWorkPerThread, 1, available_threads()));
  // Threads that share columns would each pack them, which pays only beside many rows.
  const bool share_rows = product.n >= threads * 4 * isa.panel_columns || product.m < threads * 64;
  const int64_t parts = round_up(divide_up(product.n, widest), share_rows ? threads : 1);
  const int64_t columns = round_up(divide_up(product.n, parts), isa.panel_columns);
  const int64_t row_parts = divide_up(threads, divide_up(product.n, columns));
  return {round_up(divide_up(product.m, row_parts), isa.strip_rows), columns, depth};
}

void multiply_transposed(Block block, const float* a, int64_t a_stride, float* turned) {
  const Block whole = block;
  for (int64_t row = 0; row < whole.rows; row += kTurnedRows) {
    block.rows = std::min(kTurnedRows, whole.rows - row);
    transpose(a + row, block.depth, block.rows, a_stride, turned, block.depth);
    block.a = turned;
    block.a_stride = block.depth;
    block.c = whole.c + row * whole.c_stride;
    block.bias = whole.bias ? whole.bias + row : nullptr;
    kernels().multiply(block);
    block.upcoming = {};
  }
}

/// Computes one part of c, through the whole depth.
void multiply_part(const Product& product, const PanelSource& b, const Blocking& blocking,
                   const Patch& part) {
  const Kernels& isa = kernels();
  const FlushDenormals flush;
  // The extra cache line keeps the panels out of each other's cache sets.
  const int64_t panel_stride = blocking.depth * isa.panel_columns + kMostLanes;
  const Scratch packed(panel_stride * divide_up(part.columns, isa.panel_columns));
  std::optional<Scratch> turned;
  if (product.a.transposed) turned.emplace(std::min(kTurnedRows, part.rows) * blocking.depth);
  const auto patch_at = [&](int64_t step, int64_t column) {
    return Patch{step, std::min(blocking.depth, product.k - step), column,
                 std::min(blocking.columns, product.n - column)};
  };

  for (int64_t step = 0; step < product.k; step += blocking.depth) {
    const Patch patch = patch_at(step, part.column);
    const bool is_last = step + patch.rows == product.k;
    Block block{.rows = part.rows,
                .columns = part.columns,
                .depth = patch.rows,
                .b = {packed.data(), isa.panel_columns, panel_stride},
                .c = product.c + part.row * product.c_stride + part.column,
                .c_stride = product.c_stride,
                .accumulate = product.accumulate || step > 0,
                .bias = product.bias ? product.bias + part.row : nullptr,
                .clamp = is_last ? product.clamp : Clamp{}};
    if (!is_last) {
      block.upcoming = b.region(patch_at(step + patch.rows, part.column));
    } else if (part.column + part.columns < product.n && available_threads() == 1) {
      block.upcoming = b.region(patch_at(0, part.column + part.columns));
    }
    b.pack(patch, block.b);
    const MatrixView& a = product.a;
    if (turned) {
      multiply_transposed(block, a.data + step * a.stride + part.row, a.stride, turned->data());
    } else {
      block.a = a.data + part.row * a.stride + step;
      block.a_stride = a.stride;
      isa.multiply(block);
    }
  }
}

}  // namespace

Region MatrixSource::region(const Patch& patch) const {
  const auto [data, stride, transposed] = matrix_;
  if (transposed)
    return {data + patch.column * stride + patch.row, patch.columns, patch.rows, stride};
  return {data + patch.row * stride + patch.column, patch.rows, patch.columns, stride};
}

void MatrixSource::pack(const Patch& patch, const Panels& panels) const {
  const Kernels& isa = kernels();
  const Region source = region(patch);
  if (!matrix_.transposed) return isa.pack(source, panels);
  for (int64_t column = 0; column < patch.columns; column += isa.panel_columns) {
    isa.transpose(source.data + column * source.stride,
                  std::min<int64_t>(isa.panel_columns, patch.columns - column), patch.rows,
                  source.stride, panels.data + column / isa.panel_columns * panels.panel_stride,
                  panels.row_stride);
  }
}

void multiply(const Product& product, const PanelSource& b) {
  const Blocking blocking = choose_blocking(product);
  const int64_t row_parts = divide_up(product.m, blocking.rows);
  parallel_for_each(row_parts * divide_up(product.n, blocking.columns), [&](int64_t index) {
    const int64_t row = index % row_parts * blocking.rows;
    const int64_t column = index / row_parts * blocking.columns;
    multiply_part(product, b, blocking,
                  {row, std::min(blocking.rows, product.m - row), column,
                   std::min(blocking.columns, product.n - column)});
  });
}

void gemm(int64_t m, int64_t n, int64_t k, MatrixView a, MatrixView b, float* c, int64_t c_stride,
          bool accumulate) {
  if (m == 0 || n == 0) return;
  if (k > 0) return multiply({m, n, k, a, c, c_stride, accumulate}, MatrixSource(b));
  for (int64_t row = 0; row < m && !accumulate; ++row) std::fill_n(c + row * c_stride, n, 0.0F);
}

}  // namespace onnxquant::compute
