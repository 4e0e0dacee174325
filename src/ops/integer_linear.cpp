// Matrix products and convolutions of 8-bit integers. They are exact, yet run on the float kernels.
#include <algorithm>
#include <cmath>

#include "core/operands.h"
#include "onnxquant/ops/arithmetic.h"
#include "onnxquant/ops/linear.h"
#include "quantize.h"

namespace onnxquant {
namespace {

using compute::Binary;
using Product = FunctionRef<Tensor(const Tensor&, const Tensor&)>;

/// Lets a list with one number per channel broadcast along the axis that `trailing` axes follow.
Tensor along_axis(const Tensor& list, int trailing) {
  if (list.size() == 1) return list.reshaped({});
  if (list.rank() != 1) return list;
  Shape shape(std::max(trailing, 0) + 1, 1);
  shape[0] = list.size();
  return list.reshaped(shape);
}

/// Levels minus their zero point, as floats.
Tensor centered(const Tensor& levels, const Tensor* zero_point, int trailing) {
  if (levels.type() != DataType::kInt8 && levels.type() != DataType::kUint8) {
    fail_on_unsupported_type(levels.type());
  }
  Tensor values = levels.cast(DataType::kFloat);
  if (!zero_point) return values;
  require(zero_point->type() == levels.type(), "a zero point must have its tensor's type");
  values = combine(Binary::kSub, values, along_axis(zero_point->cast(DataType::kFloat), trailing));
  require(values.shape() == levels.shape(), "a zero point of shape ", zero_point->shape(),
          " does not fit ", levels.shape());
  return values;
}

/// The largest sum of magnitudes over `length` weights that lie `step` apart.
double largest_weight_sum(const Tensor& weights, int64_t length, int64_t step) {
  if (weights.size() == 0) return 0;
  double largest = 0;
  std::vector<double> sums;
  for (int64_t start = 0; start < weights.size(); start += length * step) {
    sums.assign(step, 0);
    for (int64_t i = 0; i < length; ++i) {
      const float* row = weights.data<float>() + start + i * step;
      for (int64_t j = 0; j < step; ++j) sums[j] += std::abs(row[j]);
    }
    largest = std::max(largest, std::ranges::max(sums));
  }
  return largest;
}

/// Float sums of integers are exact up to 2^24. Beyond that, x goes in one hex digit at a time.
Tensor exact_product(const Tensor& x, const Tensor& weights, double weight_sum, Product product) {
  constexpr double kExact = 0x1p24;
  constexpr int32_t kBase = 16;
  const auto as_int = [](const Tensor& tensor) { return tensor.cast(DataType::kInt32); };
  if (weight_sum * UINT8_MAX <= kExact) return as_int(product(x, weights));
  if (weight_sum * kBase > kExact) return product(as_int(x), as_int(weights));
  const Tensor high = as_int(combine(Binary::kDiv, x, Tensor::scalar<float>(kBase))).cast(x.type());
  const Tensor low =
      combine(Binary::kSub, x, combine(Binary::kMul, high, Tensor::scalar<float>(kBase)));
  return combine(Binary::kAdd, as_int(product(low, weights)),
                 combine(Binary::kMul, as_int(product(high, weights)), Tensor::scalar(kBase)));
}

/// Where an operator has its two factors and their zero points.
struct Inputs {
  size_t x, x_zero_point, weights, weights_zero_point;
};
constexpr Inputs kIntegerInputs{0, 2, 1, 3};
/// Each scale comes just before its zero point.
constexpr Inputs kQLinearInputs{0, 2, 3, 5};
constexpr size_t kXScale = 1, kWeightScale = 4, kOutputScale = 6, kOutputZeroPoint = 7, kBias = 8;

Tensor integer_matmul(const KernelContext& context, Inputs at) {
  const Tensor a = centered(context.input(at.x), context.optional_input(at.x_zero_point), 1);
  const Tensor b =
      centered(context.input(at.weights), context.optional_input(at.weights_zero_point), 0);
  const double weight_sum = b.rank() < 2 ? largest_weight_sum(b, b.size(), 1)
                                         : largest_weight_sum(b, b.dim(-2), b.dim(-1));
  return exact_product(a, b, weight_sum,
                       [](const Tensor& left, const Tensor& right) { return matmul(left, right); });
}

Tensor integer_conv(const KernelContext& context, Inputs at) {
  const int rank = context.input(at.weights).rank();
  const Tensor x = centered(context.input(at.x), context.optional_input(at.x_zero_point), rank - 2);
  const Tensor weights =
      centered(context.input(at.weights), context.optional_input(at.weights_zero_point), rank - 1);
  const int64_t per_output = weights.size() / std::max<int64_t>(weights.dim(0), 1);
  return exact_product(x, weights, largest_weight_sum(weights, per_output, 1),
                       [&](const Tensor& image, const Tensor& filters) {
                         return convolve(context.attributes(), image, filters, nullptr, {}, true);
                       });
}

/// The result of `combine`, which must not have grown by broadcasting.
Tensor apply_per_channel(Binary function, const Tensor& sums, const Tensor& channels) {
  Tensor result = combine(function, sums, channels);
  require(result.shape() == sums.shape(), "a scale or bias of shape ", channels.shape(),
          " does not fit ", sums.shape());
  return result;
}

Tensor requantize(const KernelContext& context, const Tensor& sums, const Tensor& x_scale,
                  const Tensor& weight_scale) {
  const Tensor scale = combine(Binary::kDiv, combine(Binary::kMul, x_scale, weight_scale),
                               along_axis(context.input(kOutputScale), 1));
  return quantize_tensor(apply_per_channel(Binary::kMul, sums.cast(DataType::kFloat), scale),
                         Tensor::scalar(1.0F), context.input(kOutputZeroPoint));
}

void infer_matmul_integer(ShapeContext& context) {
  context.set_output(0, DataType::kInt32,
                     matmul_shape(context, context.input(0).shape, context.input(1).shape));
}

void run_matmul_integer(KernelContext& context) {
  context.set_output(0, integer_matmul(context, kIntegerInputs));
}

void infer_conv_integer(ShapeContext& context) {
  context.set_output(0, DataType::kInt32, conv_shape(context, 0, 1));
}

void run_conv_integer(KernelContext& context) {
  context.set_output(0, integer_conv(context, kIntegerInputs));
}

void infer_qlinear_matmul(ShapeContext& context) {
  context.set_output(
      0, context.input(kOutputZeroPoint).element,
      matmul_shape(context, context.input(0).shape, context.input(kQLinearInputs.weights).shape));
}

void run_qlinear_matmul(KernelContext& context) {
  context.set_output(0, requantize(context, integer_matmul(context, kQLinearInputs),
                                   along_axis(context.input(kXScale), 1),
                                   along_axis(context.input(kWeightScale), 0)));
}

void infer_qlinear_conv(ShapeContext& context) {
  context.set_output(0, context.input(kOutputZeroPoint).element,
                     conv_shape(context, 0, kQLinearInputs.weights));
}

void run_qlinear_conv(KernelContext& context) {
  Tensor sums = integer_conv(context, kQLinearInputs);
  const int spatial_rank = sums.rank() - 2;
  if (context.has_input(kBias)) {
    sums = apply_per_channel(Binary::kAdd, sums, along_axis(context.input(kBias), spatial_rank));
  }
  context.set_output(0, requantize(context, sums, context.input(kXScale).reshaped({}),
                                   along_axis(context.input(kWeightScale), spatial_rank)));
}

const OperatorFamily kFamily{
    {"MatMulInteger", infer_matmul_integer, run_matmul_integer},
    {"ConvInteger", infer_conv_integer, run_conv_integer},
    {"QLinearMatMul", infer_qlinear_matmul, run_qlinear_matmul},
    {"QLinearConv", infer_qlinear_conv, run_qlinear_conv},
};

}  // namespace
}  // namespace onnxquant
