#pragma once

#include "kernels.h"
#include "onnxquant/compute/gemm.h"

namespace onnxquant::compute {

/// Part of a matrix.
struct Patch {
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
};

/// The right operand of a product, which is only ever seen one packed patch at a time.
class PanelSource {
 public:
  virtual ~PanelSource() = default;
  virtual void pack(const Patch& patch, const Panels& panels) const = 0;
  /// What pack() will read, if that is worth fetching ahead.
  virtual Region region(const Patch& /*patch*/) const { return {}; }
};

class MatrixSource final : public PanelSource {
 public:
  explicit MatrixSource(MatrixView matrix) : matrix_(matrix) {}
  void pack(const Patch& patch, const Panels& panels) const override;
  Region region(const Patch& patch) const override;

 private:
  MatrixView matrix_;
};

/// c[m, n] = clamp(start + a[m, k] * b[k, n]), with the start as in Block. No size is zero.
struct Product {
  int64_t m;
  int64_t n;
  int64_t k;
  MatrixView a;
  float* c;
  int64_t c_stride;
  bool accumulate = false;
  const float* bias = nullptr;
  Clamp clamp;
};

void multiply(const Product& product, const PanelSource& b);

}  // namespace onnxquant::compute
