// Internal header: not installed, and free to change.
#pragma once

#include <cstdint>
#include <limits>
#include <span>

/// Loops over float arrays at the full speed of the CPU. They run on the calling thread, and their
/// results do not depend on alignment. An output is as long as the input, and may be the input.
namespace onnxquant::compute {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// min(max(x, low), high), which lets NaN through. The default changes nothing.
struct Clamp {
  float low = -kInfinity;
  float high = kInfinity;
};
void clamp(std::span<const float> x, Clamp limits, float* y);
/// Copies, in order, the values that clamp() would change, and returns how many there are. It is
/// fast where they are few.
size_t copy_outside(std::span<const float> x, Clamp limits, float* y);

enum class Unary { kExp, kLog, kSqrt, kTanh, kSigmoid, kErf, kGelu, kGeluTanh, kHardSwish, kMish };
void apply(Unary function, std::span<const float> x, float* y);

/// kMin and kMax let NaN through. kPrelu is a < 0 ? a * b : a.
enum class Binary { kAdd, kSub, kMul, kDiv, kMin, kMax, kPrelu };
/// y[i] = function(a[i * a_step], b[i * b_step]), where a step is 0 or 1.
void combine(Binary function, const float* a, int64_t a_step, const float* b, int64_t b_step,
             float* y, int64_t count);

/// y = (x - center) * scale + shift.
void rescale(std::span<const float> x, float center, float scale, float shift, float* y);
void softmax(std::span<const float> x, float* y);

/// Of the finite values. Without any, min is +infinity and max is -infinity.
struct Summary {
  float min = kInfinity;
  float max = -kInfinity;
  double sum = 0;
  int64_t zeros = 0;
  int64_t non_finite = 0;
};
Summary summarize(std::span<const float> x);

/// These add short stretches in float, and the stretches in double.
double sum(std::span<const float> x);
/// Of x - center.
double sum_of_squares(std::span<const float> x, float center = 0);

/// q = clamp(round_half_to_even(x / scale) + zero_point, low, high), and NaN gives `low`. The
/// integers have 16 bits at most.
struct Grid {
  float scale;
  int32_t zero_point;
  int32_t low;
  int32_t high;
};
void quantize(std::span<const float> x, Grid grid, int8_t* q);
void quantize(std::span<const float> x, Grid grid, uint8_t* q);
void dequantize(std::span<const int8_t> q, float scale, int32_t zero_point, float* y);
void dequantize(std::span<const uint8_t> q, float scale, int32_t zero_point, float* y);
/// Quantizes and dequantizes.
void fake_quantize(std::span<const float> x, Grid grid, float* y);

/// y[column * y_stride + row] = x[row * x_stride + column]. It only moves bits, so it serves any
/// type of four bytes. The two must not overlap.
void transpose(const float* x, int64_t rows, int64_t columns, int64_t x_stride, float* y,
               int64_t y_stride);

}  // namespace onnxquant::compute
