// Internal header: not installed, and free to change.
#pragma once

#include <cstdint>

namespace onnxquant::compute {

/// Of a square matrix, by LU decomposition with partial pivoting.
double determinant(const double* matrix, int64_t size);

}  // namespace onnxquant::compute
