// Internal header: not installed, and free to change.
#pragma once

#include <cstdint>

namespace onnxquant::compute {

/// Stored row by row, `stride` elements apart. If `transposed`, what is stored is the transpose.
struct MatrixView {
  const float* data;
  int64_t stride;
  bool transposed = false;
};

/// c[m, n] = a[m, k] * b[k, n], or += if `accumulate`. It uses the available threads, and keeps no
/// copy of either operand.
void gemm(int64_t m, int64_t n, int64_t k, MatrixView a, MatrixView b, float* c, int64_t c_stride,
          bool accumulate = false);

}  // namespace onnxquant::compute
