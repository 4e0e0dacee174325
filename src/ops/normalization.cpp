// The normalizations. They compute in float32, whatever mixture of float types they are given.
#include <algorithm>
#include <cmath>

#include "core/elementwise.h"
#include "core/float_rows.h"
#include "onnxquant/ops/arithmetic.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

using compute::Binary;
using Floats = std::span<const float>;

struct Moments {
  float mean;
  float variance;
};

Moments moments_of(Floats x) {
  const float mean = compute::sum(x) / x.size();
  return {mean, static_cast<float>(compute::sum_of_squares(x, mean) / x.size())};
}

float inverse_deviation(float variance, float epsilon) { return 1 / std::sqrt(variance + epsilon); }

float epsilon_of(const KernelContext& context) {
  return context.attributes().get_float("epsilon", 1e-5F);
}

std::vector<float> per_channel(const KernelContext& context, size_t input, int64_t channels) {
  const Tensor& values = context.input(input);
  require(values.size() == channels, "input ", input, " has the shape ", values.shape(),
          ", but there are ", channels, " channels");
  return values.to_floats();
}

/// Replaces the stored moments by the batch's own, and outputs their running averages.
void train_batch_norm(KernelContext& context, const Tensor& x, std::vector<float>& means,
                      std::vector<float>& variances) {
  const float momentum = context.attributes().get_float("momentum", 0.9F);
  std::vector<float> running_means = means;
  std::vector<float> running_variances = variances;
  map_along(x, {0, 2}, [&](int64_t channel, Floats values, float* y) {
    const Moments moments = moments_of(values);
    means[channel] = moments.mean;
    variances[channel] = moments.variance;
    running_means[channel] = std::lerp(moments.mean, running_means[channel], momentum);
    running_variances[channel] = std::lerp(moments.variance, running_variances[channel], momentum);
    std::ranges::copy(values, y);
  });
  context.set_output(1, Tensor::vector(running_means).cast(context.input(3).type()));
  context.set_output(2, Tensor::vector(running_variances).cast(context.input(4).type()));
}

void run_batch_norm(KernelContext& context) {
  const Shape& shape = context.input(0).shape();
  const auto [batch, channels, pixels] =
      shape.size() == 1 ? AxisSplit{shape[0], 1, 1} : split_at_axis(shape, 1);
  const Tensor x = context.input(0).reshaped({batch, channels, pixels});
  const std::vector<float> scales = per_channel(context, 1, channels);
  const std::vector<float> shifts = per_channel(context, 2, channels);
  std::vector<float> means = per_channel(context, 3, channels);
  std::vector<float> variances = per_channel(context, 4, channels);
  if (context.attributes().get_int("training_mode", 0) != 0) {
    train_batch_norm(context, x, means, variances);
  } else {
    require<UnsupportedError>(!context.wants_output(1), "its further outputs need training_mode");
  }
  const float epsilon = epsilon_of(context);
  const Tensor y = map_rows(x, 2, [&, channels = channels](int64_t row, Floats values, float* out) {
    const int64_t c = row % channels;
    compute::rescale(values, means[c], scales[c] * inverse_deviation(variances[c], epsilon),
                     shifts[c], out);
  });
  context.set_output(0, y.reshaped(shape));
}

void infer_batch_norm(ShapeContext& context) {
  infer_like_input(context);
  for (const size_t output : {1, 2}) {
    const Dims* stored = context.shape(output + 2);
    context.set_output(output, context.input(output + 2).element,
                       stored ? std::optional(Dims{product(*stored)}) : std::nullopt);
  }
}

/// The scales and shifts are given for each channel, or for each group as in opset 18.
void normalize_groups(KernelContext& context, int64_t groups) {
  const Tensor& x = context.input(0);
  const AxisSplit split = split_at_axis(x.shape(), 1);
  if (x.size() == 0) return context.set_output(0, x);
  require(groups > 0 && split.length % groups == 0, "num_groups is ", groups,
          ", which does not divide ", split.length, " channels");
  const int64_t count = context.input(1).size() == groups ? groups : split.length;
  const std::vector<float> scales = per_channel(context, 1, count);
  const std::vector<float> shifts = per_channel(context, 2, count);
  const float epsilon = epsilon_of(context);
  const int64_t parts = count / groups;
  const auto normalize = [&](int64_t row, Floats values, float* y) {
    const Moments moments = moments_of(values);
    const float inverse = inverse_deviation(moments.variance, epsilon);
    const int64_t length = values.size() / parts;
    for (int64_t part = 0; part < parts; ++part) {
      const int64_t index = row % groups * parts + part;
      compute::rescale(values.subspan(part * length, length), moments.mean, scales[index] * inverse,
                       shifts[index], y + part * length);
    }
  };
  const Tensor rows = x.reshaped({split.outer * groups, split.length / groups * split.inner});
  context.set_output(0, map_rows(rows, 1, normalize).reshaped(x.shape()));
}

void run_instance_norm(KernelContext& context) {
  normalize_groups(context, context.input(0).dim(1));
}

void run_group_norm(KernelContext& context) {
  normalize_groups(context, context.attributes().get_int("num_groups"));
}

int first_normalized_axis(const Attributes& attributes, int64_t rank) {
  return normalize_axis(attributes.get_int("axis", -1), rank);
}

DataType stash_type(const Attributes& attributes) {
  return static_cast<DataType>(attributes.get_int("stash_type", 1));
}

/// y * input 1 + input 2, in the memory of y.
Tensor scale_and_shift(const KernelContext& context, Tensor y) {
  combine_into(Binary::kMul, y, context.input(1).cast(DataType::kFloat), y);
  if (context.has_input(2)) {
    combine_into(Binary::kAdd, y, context.input(2).cast(DataType::kFloat), y);
  }
  return y;
}

void run_layer_norm(KernelContext& context) {
  const Tensor& x = context.input(0);
  const int axis = first_normalized_axis(context.attributes(), x.rank());
  const float epsilon = epsilon_of(context);
  Shape row_shape = x.shape();
  std::fill(row_shape.begin() + axis, row_shape.end(), 1);
  Tensor means = Tensor::zeros(DataType::kFloat, row_shape);
  Tensor inverses = Tensor::zeros(DataType::kFloat, row_shape);
  const auto normalize = [&](int64_t row, Floats values, float* y) {
    const Moments moments = moments_of(values);
    const float inverse = inverse_deviation(moments.variance, epsilon);
    compute::rescale(values, moments.mean, inverse, 0, y);
    means.mutable_data<float>()[row] = moments.mean;
    inverses.mutable_data<float>()[row] = inverse;
  };
  const Tensor y = scale_and_shift(context, map_rows(x.cast(DataType::kFloat), axis, normalize));
  context.set_output(0, y.cast(x.type()));
  context.set_output(1, means.cast(stash_type(context.attributes())));
  context.set_output(2, inverses.cast(stash_type(context.attributes())));
}

void infer_layer_norm(ShapeContext& context) {
  infer_like_input(context);
  std::optional<Dims> shape = context.input(0).shape;
  if (shape) {
    const int axis = first_normalized_axis(context.attributes(), shape->size());
    std::fill(shape->begin() + axis, shape->end(), 1);
  }
  context.set_output(1, stash_type(context.attributes()), shape);
  context.set_output(2, stash_type(context.attributes()), shape);
}

void run_rms_norm(KernelContext& context) {
  const Tensor x = context.input(0).cast(DataType::kFloat);
  const float epsilon = epsilon_of(context);
  const auto normalize = [&](int64_t, Floats values, float* y) {
    const float mean_square = compute::sum_of_squares(values) / values.size();
    compute::rescale(values, 0, inverse_deviation(mean_square, epsilon), 0, y);
  };
  const int axis = first_normalized_axis(context.attributes(), x.rank());
  const Tensor y = scale_and_shift(context, map_rows(x, axis, normalize));
  context.set_output(0, y.cast(context.input(1).type()));
}

void infer_rms_norm(ShapeContext& context) {
  context.set_output(0, context.input(1).element, context.input(0).shape);
}

void run_lp_norm(KernelContext& context) {
  const int64_t p = context.attributes().get_int("p", 2);
  require(p == 1 || p == 2, "p is ", p, ", but must be 1 or 2");
  const auto normalize = [&](int64_t, Floats values, float* y) {
    double norm = 0;
    if (p == 2) {
      norm = std::sqrt(compute::sum_of_squares(values));
    } else {
      for (const float value : values) norm += std::abs(value);
    }
    const float divisor = norm == 0 ? 1 : norm;
    compute::combine(Binary::kDiv, values.data(), 1, &divisor, 0, y, values.size());
  };
  const int64_t axis = context.attributes().get_int("axis", -1);
  context.set_output(0, map_along(context.input(0), {axis}, normalize));
}

void run_mean_variance_norm(KernelContext& context) {
  const float epsilon = context.attributes().get_float("epsilon", 1e-9F);
  const auto normalize = [&](int64_t, Floats values, float* y) {
    const Moments moments = moments_of(values);
    compute::rescale(values, moments.mean, 1 / (std::sqrt(moments.variance) + epsilon), 0, y);
  };
  const Tensor& x = context.input(0);
  const Shape axes = context.attributes().get_ints("axes", {0, 2, 3});
  context.set_output(0, axes.empty() ? map_rows(x, 0, normalize) : map_along(x, axes, normalize));
}

void run_lrn(KernelContext& context) {
  const Attributes& attributes = context.attributes();
  const int64_t size = attributes.get_int("size");
  require(size > 0, "size is ", size, ", but must be positive");
  const float alpha = attributes.get_float("alpha", 1e-4F) / size;
  const float beta = attributes.get_float("beta", 0.75F);
  const float bias = attributes.get_float("bias", 1);
  const Tensor& x = context.input(0);
  const int64_t channels = x.dim(1);
  const Tensor squares = combine(Binary::kMul, x, x);
  const auto normalize = [&](int64_t row, Floats values, float* y) {
    const int64_t pixels = values.size();
    const Floats results(y, pixels);
    const int64_t first = row - std::min(row % channels, (size - 1) / 2);
    const int64_t last = row + std::min(channels - 1 - row % channels, size / 2);
    std::fill_n(y, pixels, 0.0F);
    for (int64_t other = first; other <= last; ++other) {
      compute::combine(Binary::kAdd, y, 1, squares.data<float>() + other * pixels, 1, y, pixels);
    }
    compute::rescale(results, 0, alpha, bias, y);
    for (int64_t i = 0; i < pixels; ++i) y[i] = values[i] * std::pow(y[i], -beta);
  };
  context.set_output(0, map_rows(x, 2, normalize));
}

constexpr Role kFloatOnly = Role::kFloatOnly;

const OperatorFamily kNormalizations = {
    {"BatchNormalization", infer_batch_norm, run_batch_norm, kFloatOnly, Precision::kAny},
    {"InstanceNormalization", infer_like_input, run_instance_norm},
    {"GroupNormalization", infer_like_input, run_group_norm},
    {"LayerNormalization", infer_layer_norm, run_layer_norm, kFloatOnly, Precision::kAny},
    {"RMSNormalization", infer_rms_norm, run_rms_norm, kFloatOnly, Precision::kAny},
    {"LpNormalization", infer_like_input, run_lp_norm},
    {"MeanVarianceNormalization", infer_like_input, run_mean_variance_norm},
    {"LRN", infer_like_input, run_lrn, kFloatOnly, Precision::kFloat},
};

}  // namespace
}  // namespace onnxquant
