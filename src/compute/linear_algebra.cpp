#include "onnxquant/compute/linear_algebra.h"

#include <Eigen/LU>

namespace onnxquant::compute {

double determinant(const double* matrix, int64_t size) {
  return Eigen::MatrixXd::Map(matrix, size, size).determinant();
}

}  // namespace onnxquant::compute
