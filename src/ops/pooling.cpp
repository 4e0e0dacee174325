// The pools, and MaxUnpool.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/elementwise.h"
#include "onnxquant/compute/convolution.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/ops/window.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/parallel.h"

namespace onnxquant {
namespace {

Window window_of(const KernelContext& context) {
  return sliding_window(context.attributes(), spatial_dims(context.input(0).shape()),
                        context.attributes().get_ints("kernel_shape"), WindowUse::kPool);
}

Shape pooled_shape(const Tensor& x, const Window& window) {
  return image_shape(x.dim(0), x.dim(1), window.output);
}

/// Calls visit(input, output) with the offsets of each pair that a window joins, tap by tap.
template <class Visit>
void for_each_pair(const Window& window, const Tensor& y, const Visit& visit) {
  if (y.size() == 0) return;
  const std::vector<WindowRun> runs = window_runs(window);
  const int64_t inputs = element_count(window.input);
  const int64_t outputs = element_count(window.output);
  const int64_t step = window.strides.back();
  parallel_for(y.size() / outputs, kElementsPerTask / outputs, [&](int64_t begin, int64_t end) {
    for (int64_t plane = begin; plane < end; ++plane) {
      for (const WindowRun& run : runs) {
        for (int64_t i = 0; i < run.count; ++i) {
          visit(plane * inputs + run.input + i * step, plane * outputs + run.output + i);
        }
      }
    }
  });
}

/// Empty if the fast loops do not apply.
std::optional<Tensor> pool_fast(compute::Pooling pooling, const Window& window, const Tensor& x) {
  if (x.type() != DataType::kFloat || x.size() == 0 || element_count(window.output) == 0 ||
      !compute::pads_modestly(window)) {
    return std::nullopt;
  }
  Tensor y = Tensor::uninitialized(x.type(), pooled_shape(x, window));
  compute::pool(pooling, window, x.dim(0) * x.dim(1), x.data<float>(), y.mutable_data<float>());
  return y;
}

/// Renumbers offsets so that within a plane the first axis runs fastest.
void to_column_major(const Shape& plane, std::span<int64_t> offsets) {
  const Shape strides = strides_of(plane);
  const int64_t size = element_count(plane);
  for (int64_t& offset : offsets) {
    if (offset < 0) continue;
    int64_t within = 0;
    for (size_t axis = plane.size(); axis-- > 0;) {
      within = within * plane[axis] + offset / strides[axis] % plane[axis];
    }
    offset = offset / size * size + within;
  }
}

void run_max_pool(KernelContext& context) {
  const Tensor& x = context.input(0);
  const Window window = window_of(context);
  if (!context.wants_output(1)) {
    if (auto y = pool_fast(compute::Pooling::kMax, window, x)) return context.set_output(0, *y);
  }
  Tensor y = context.make_output(0, x.type(), pooled_shape(x, window));
  Tensor indices = context.make_output(1, DataType::kInt64, y.shape());
  const std::span<int64_t> sources = indices.mutable_values<int64_t>();
  std::ranges::fill(sources, -1);
  dispatch<float, double, int8_t, uint8_t>(x.type(), [&]<class T>() {
    const T* values = x.data<T>();
    const std::span<T> peaks = y.mutable_values<T>();
    std::ranges::fill(peaks, std::numeric_limits<T>::lowest());
    for_each_pair(window, y, [&](int64_t input, int64_t output) {
      if (sources[output] >= 0 && !(values[input] > peaks[output])) return;
      peaks[output] = values[input];
      sources[output] = input;
    });
  });
  if (context.attributes().get_int("storage_order", 0) != 0) to_column_major(window.input, sources);
}

Tensor window_sums(const Window& window, const Tensor& x) {
  if (auto y = pool_fast(compute::Pooling::kSum, window, x)) return *y;
  Tensor y = Tensor::zeros(DataType::kFloat, pooled_shape(x, window));
  const float* values = x.data<float>();
  float* sums = y.mutable_data<float>();
  for_each_pair(window, y, [&](int64_t input, int64_t output) { sums[output] += values[input]; });
  return y;
}

/// How many taps of each window lie inside the input, or inside its padding too.
Tensor tap_counts(const Window& window, bool with_padding) {
  std::vector<float> counts = {1};
  for (size_t axis = 0; axis < window.input.size(); ++axis) {
    const int64_t begin = with_padding ? -window.pads_before[axis] : 0;
    const int64_t end = window.input[axis] + (with_padding ? window.pads_after[axis] : 0);
    const int64_t dilation = window.dilations[axis];
    std::vector<float> longer;
    longer.reserve(counts.size() * window.output[axis]);
    for (const float outer : counts) {
      for (int64_t output = 0; output < window.output[axis]; ++output) {
        const int64_t start = output * window.strides[axis] - window.pads_before[axis];
        const auto taps_before = [&](int64_t place) {
          return std::clamp<int64_t>((place - start + dilation - 1) / dilation, 0,
                                     window.kernel[axis]);
        };
        longer.push_back(outer * std::max<int64_t>(taps_before(end) - taps_before(begin), 1));
      }
    }
    counts = std::move(longer);
  }
  return Tensor::of(window.output, counts);
}

void run_average_pool(KernelContext& context) {
  const Window window = window_of(context);
  Tensor y = window_sums(window, context.input(0));
  const bool with_padding = context.attributes().get_int("count_include_pad", 0) != 0;
  if (y.size() > 0) combine_into(compute::Binary::kDiv, y, tap_counts(window, with_padding), y);
  context.set_output(0, std::move(y));
}

float order_of(const KernelContext& context) {
  const int64_t p = context.attributes().get_int("p", 2);
  require(p > 0, "p is ", p, ", but must be positive");
  return p;
}

void run_lp_pool(KernelContext& context) {
  const float p = order_of(context);
  Tensor powers = context.input(0).clone();
  for (float& value : powers.mutable_values<float>()) value = std::pow(std::abs(value), p);
  Tensor y = window_sums(window_of(context), powers);
  for (float& value : y.mutable_values<float>()) value = std::pow(value, 1 / p);
  context.set_output(0, std::move(y));
}

void infer_pool(ShapeContext& context) {
  const Shape kernel = context.attributes().get_ints("kernel_shape");
  const Dims x = context.shape(0) ? *context.shape(0) : context.unknown_dims(kernel.size() + 2);
  require(x.size() > 2, "the input has no spatial dims");
  const Dims shape = sliding_window_shape(context.attributes(), x, x[1], kernel, WindowUse::kPool);
  context.set_output(0, context.input(0).element, shape);
  context.set_output(1, DataType::kInt64, shape);
}

void pool_globally(KernelContext& context, FunctionRef<double(std::span<const float>)> reduce) {
  const Tensor& x = context.input(0);
  const int64_t pixels = split_at_axis(x.shape(), 1).inner;
  Tensor y =
      context.make_output(0, x.type(), image_shape(x.dim(0), x.dim(1), Shape(x.rank() - 2, 1)));
  parallel_for(y.size(), kElementsPerTask / (pixels + 1), [&](int64_t begin, int64_t end) {
    for (int64_t plane = begin; plane < end; ++plane) {
      y.mutable_data<float>()[plane] = reduce(x.values<float>().subspan(plane * pixels, pixels));
    }
  });
}

void run_global_average_pool(KernelContext& context) {
  pool_globally(context, [](std::span<const float> x) { return compute::sum(x) / x.size(); });
}

void run_global_max_pool(KernelContext& context) {
  pool_globally(context, [](std::span<const float> x) {
    return x.empty() ? -compute::kInfinity : std::ranges::max(x);
  });
}

void run_global_lp_pool(KernelContext& context) {
  const double p = order_of(context);
  pool_globally(context, [&](std::span<const float> x) {
    double sum = 0;
    for (const float value : x) sum += std::pow(std::abs(value), p);
    return std::pow(sum, 1 / p);
  });
}

void infer_global_pool(ShapeContext& context) {
  std::optional<Dims> shape = context.input(0).shape;
  if (shape && shape->size() > 2) std::fill(shape->begin() + 2, shape->end(), 1);
  context.set_output(0, context.input(0).element, shape);
}

/// The indices count in the output's own shape, as in PyTorch and ONNX Runtime.
void run_max_unpool(KernelContext& context) {
  const Tensor& x = context.input(0);
  const std::span<const int64_t> indices = context.input(1).values<int64_t>();
  require(context.input(1).shape() == x.shape(), "the indices have the shape ",
          context.input(1).shape(), ", but the input has ", x.shape());
  const Window window = transposed_window(context.attributes(), spatial_dims(x.shape()),
                                          context.attributes().get_ints("kernel_shape"));
  Tensor y =
      Tensor::zeros(x.type(), context.has_input(2) ? context.input(2).to_ints()
                                                   : image_shape(x.dim(0), x.dim(1), window.input));
  require(y.rank() == x.rank(), "output_shape is ", y.shape(), ", but the input has ", x.shape());
  dispatch<float, double>(x.type(), [&]<class T>() {
    for (size_t i = 0; i < indices.size(); ++i) {
      require(indices[i] >= 0 && indices[i] < y.size(), "the index ", indices[i],
              " is outside the output ", y.shape());
      y.mutable_data<T>()[indices[i]] = x.data<T>()[i];
    }
  });
  context.set_output(0, std::move(y));
}

void infer_max_unpool(ShapeContext& context) {
  const Shape kernel = context.attributes().get_ints("kernel_shape");
  const Dims* x = context.shape(0);
  std::optional<Dims> shape;
  if (context.has_input(2)) {
    shape = context.contents(2);
  } else if (x && x->size() > 2) {
    shape = transposed_window_shape(context.attributes(), *x, (*x)[1], kernel);
  }
  context.set_output(0, context.input(0).element,
                     shape ? *shape : context.unknown_dims(kernel.size() + 2));
}

constexpr Precision kFloat = Precision::kFloat;

const OperatorFamily kPools = {
    {"MaxPool", infer_pool, run_max_pool, Role::kMovesValues},
    {"AveragePool", infer_pool, run_average_pool, Role::kAverages, kFloat},
    {"LpPool", infer_pool, run_lp_pool, Role::kFloatOnly, kFloat},
    {"GlobalMaxPool", infer_global_pool, run_global_max_pool, Role::kMovesValues, kFloat},
    {"GlobalAveragePool", infer_global_pool, run_global_average_pool, Role::kAverages, kFloat},
    {"GlobalLpPool", infer_global_pool, run_global_lp_pool, Role::kFloatOnly, kFloat},
    {"MaxUnpool", infer_max_unpool, run_max_unpool},
};

}  // namespace
}  // namespace onnxquant
