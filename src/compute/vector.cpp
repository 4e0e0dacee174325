#include "onnxquant/compute/vector.h"

#include "kernels.h"

namespace onnxquant::compute {

void clamp(std::span<const float> x, Clamp limits, float* y) { kernels().clamp(x, limits, y); }

size_t copy_outside(std::span<const float> x, Clamp limits, float* y) {
  return kernels().copy_outside(x, limits, y);
}

void apply(Unary function, std::span<const float> x, float* y) { kernels().apply(function, x, y); }

void combine(Binary function, const float* a, int64_t a_step, const float* b, int64_t b_step,
             float* y, int64_t count) {
  kernels().combine(function, a, a_step, b, b_step, y, count);
}

void rescale(std::span<const float> x, float center, float scale, float shift, float* y) {
  kernels().rescale(x, center, scale, shift, y);
}

void softmax(std::span<const float> x, float* y) { kernels().softmax(x, y); }

Summary summarize(std::span<const float> x) { return kernels().summarize(x); }

double sum(std::span<const float> x) { return kernels().sum(x); }

double sum_of_squares(std::span<const float> x, float center) {
  return kernels().sum_of_squares(x, center);
}

void quantize(std::span<const float> x, Grid grid, int8_t* q) {
  kernels().quantize(x, grid, reinterpret_cast<uint8_t*>(q));
}

void quantize(std::span<const float> x, Grid grid, uint8_t* q) { kernels().quantize(x, grid, q); }

void dequantize(std::span<const int8_t> q, float scale, int32_t zero_point, float* y) {
  // Inverting the sign bit adds 128.
  const std::span bytes(reinterpret_cast<const uint8_t*>(q.data()), q.size());
  kernels().dequantize(bytes, 128, scale, zero_point + 128, y);
}

void dequantize(std::span<const uint8_t> q, float scale, int32_t zero_point, float* y) {
  kernels().dequantize(q, 0, scale, zero_point, y);
}

void fake_quantize(std::span<const float> x, Grid grid, float* y) {
  kernels().fake_quantize(x, grid, y);
}

void transpose(const float* x, int64_t rows, int64_t columns, int64_t x_stride, float* y,
               int64_t y_stride) {
  kernels().transpose(x, rows, columns, x_stride, y, y_stride);
}

}  // namespace onnxquant::compute
