// Conv and ConvTranspose.
#include "onnxquant/compute/convolution.h"

#include <algorithm>

#include "core/elementwise.h"
#include "core/numbers.h"
#include "onnxquant/compute/gemm.h"
#include "onnxquant/ops/linear.h"
#include "onnxquant/ops/operator.h"
#include "onnxquant/ops/window.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/parallel.h"

namespace onnxquant {
namespace {

int64_t group_count(const Attributes& attributes, int64_t channels) {
  const int64_t groups = attributes.get_int("group", 1);
  require(groups > 0 && channels % groups == 0, "group is ", groups, ", which does not divide ",
          channels, " channels");
  return groups;
}

Shape kernel_of(const Attributes& attributes, const Tensor& weights) {
  require(weights.rank() > 2, "the weights have the shape ", weights.shape(), ", without a kernel");
  Shape kernel = spatial_dims(weights.shape());
  const Shape stated = attributes.get_ints("kernel_shape");
  require(stated.empty() || stated == kernel, "kernel_shape is ", stated,
          ", but the weights have the shape ", weights.shape());
  return kernel;
}

void check_operands(const Tensor& x, const Tensor& weights, const Tensor* bias, bool channels_fit,
                    int64_t outputs) {
  require(channels_fit, "the channels of the input ", x.shape(), " do not suit the weights ",
          weights.shape(), " and the number of groups");
  require(weights.type() == x.type() && (!bias || bias->type() == x.type()),
          "the weights and the bias must be ", x.type(), ", as the input is");
  if (!bias) return;
  require(bias->size() == outputs, "the bias has the shape ", bias->shape(), ", but there are ",
          outputs, " output channels");
}

/// For any type and any window, where speed does not matter.
template <class T>
void convolve_plainly(const Window& window, int64_t groups, const Tensor& x, const Tensor& weights,
                      const Tensor* bias, Tensor& y) {
  const std::vector<WindowRun> runs = window_runs(window);
  const int64_t inputs = weights.dim(1);
  const int64_t outputs = weights.dim(0);
  const int64_t taps = element_count(window.kernel);
  const int64_t input_pixels = element_count(window.input);
  const int64_t pixels = element_count(window.output);
  const int64_t step = window.strides.back();
  parallel_for_each(y.size() / pixels, [&](int64_t plane) {
    const int64_t channel = plane % outputs;
    const int64_t first_input = plane / (outputs / groups) * inputs;
    T* sums = y.mutable_data<T>() + plane * pixels;
    std::fill_n(sums, pixels, bias ? bias->data<T>()[channel] : T{});
    for (int64_t input = 0; input < inputs; ++input) {
      const T* values = x.data<T>() + (first_input + input) * input_pixels;
      const T* filter = weights.data<T>() + (channel * inputs + input) * taps;
      for (const WindowRun& run : runs) {
        for (int64_t i = 0; i < run.count; ++i) {
          add_product(sums[run.output + i], filter[run.tap], values[run.input + i * step]);
        }
      }
    }
  });
}

void run_conv(KernelContext& context) {
  const Tensor& x = context.input(0);
  const std::optional<compute::Clamp> clamp =
      x.type() == DataType::kFloat ? context.take_clamp() : std::nullopt;
  context.set_output(0, convolve(context.attributes(), x, context.input(1),
                                 context.optional_input(2), clamp.value_or(compute::Clamp{})));
}

/// Adds what each tap made of each input pixel to the output pixel that it belongs to.
void spread_taps(const Window& window, std::span<const WindowRun> runs, const float* taps,
                 float* y) {
  const int64_t pixels = element_count(window.output);
  const int64_t step = window.strides.back();
  for (const WindowRun& run : runs) {
    const float* from = taps + run.tap * pixels + run.output;
    float* to = y + run.input;
    if (step == 1) {
      compute::combine(compute::Binary::kAdd, to, 1, from, 1, to, run.count);
    } else {
      for (int64_t i = 0; i < run.count; ++i) to[i * step] += from[i];
    }
  }
}

void run_conv_transpose(KernelContext& context) {
  const Tensor& x = context.input(0);
  const Tensor& weights = context.input(1);
  const Tensor* bias = context.optional_input(2);
  const Window window = transposed_window(context.attributes(), spatial_dims(x.shape()),
                                          kernel_of(context.attributes(), weights));
  const int64_t groups = group_count(context.attributes(), weights.dim(0));
  const int64_t inputs = weights.dim(0) / groups;
  const int64_t outputs = weights.dim(1);
  const int64_t channels = element_count(Shape{groups, outputs});
  check_operands(x, weights, bias, x.dim(1) == weights.dim(0), channels);
  Tensor y = context.make_output(0, x.type(), image_shape(x.dim(0), channels, window.input));
  if (y.size() == 0) return;

  const std::vector<WindowRun> runs = window_runs(window);
  const int64_t taps = element_count(window.kernel);
  const int64_t input_pixels = element_count(window.output);
  const int64_t pixels = element_count(window.input);
  // Enough rows for an efficient product, and no more, since they are as long as the image.
  const int64_t at_once = std::min(outputs, std::max<int64_t>(128 / taps, 1));
  const int64_t parts = (outputs + at_once - 1) / at_once;
  parallel_for_each(x.dim(0) * groups * parts, [&](int64_t index) {
    const int64_t image_group = index / parts;
    const int64_t group = image_group % groups;
    const int64_t first = index % parts * at_once;
    const int64_t count = std::min(at_once, outputs - first);
    Tensor products = Tensor::uninitialized(DataType::kFloat, {count, taps, input_pixels});
    const int64_t first_weight = inputs > 0 ? (group * inputs * outputs + first) * taps : 0;
    compute::gemm(count * taps, input_pixels, inputs,
                  {weights.data<float>() + first_weight, outputs * taps, true},
                  {x.data<float>() + image_group * inputs * input_pixels, input_pixels},
                  products.mutable_data<float>(), input_pixels);
    for (int64_t i = 0; i < count; ++i) {
      float* plane = y.mutable_data<float>() + (image_group * outputs + first + i) * pixels;
      std::fill_n(plane, pixels, bias ? bias->data<float>()[group * outputs + first + i] : 0);
      spread_taps(window, runs, products.data<float>() + i * taps * input_pixels, plane);
    }
  });
}

/// `groups` is given for a ConvTranspose, whose weights count the outputs of one group.
std::optional<Dims> shape_by_weights(ShapeContext& context, const Dims* x, const Dims* weights,
                                     std::optional<int64_t> groups) {
  Shape kernel = context.attributes().get_ints("kernel_shape");
  if (weights) {
    require(weights->size() > 2, "the weights have no kernel");
    kernel = constant_dims({weights->begin() + 2, weights->end()}).value_or(kernel);
  }
  if (!x && !weights) return std::nullopt;
  const Dims input = x ? *x : context.unknown_dims(weights->size());
  const Dim channels = !weights ? context.unknown_dim()
                       : groups ? (*weights)[1] * *groups
                                : (*weights)[0];
  if (!kernel.empty()) {
    return groups ? transposed_window_shape(context.attributes(), input, channels, kernel)
                  : sliding_window_shape(context.attributes(), input, channels, kernel);
  }
  require(input.size() > 2, "the input has no spatial dims");
  Dims shape = context.unknown_dims(input.size() - 2);
  shape.insert(shape.begin(), {input[0], channels});
  return shape;
}

void infer_conv(ShapeContext& context) {
  context.set_output(0, common_element(context), conv_shape(context, 0, 1));
}

void infer_conv_transpose(ShapeContext& context) {
  const int64_t groups = context.attributes().get_int("group", 1);
  require(groups > 0, "group is ", groups);
  context.set_output(0, common_element(context),
                     shape_by_weights(context, context.shape(0), context.shape(1), groups));
}

const OperatorFamily kConvolutions = {
    {"Conv", infer_conv, run_conv, Role::kWeighted},
    {"ConvTranspose", infer_conv_transpose, run_conv_transpose, Role::kWeighted, Precision::kFloat},
};

}  // namespace

Tensor convolve(const Attributes& attributes, const Tensor& x, const Tensor& weights,
                const Tensor* bias, compute::Clamp clamp, bool is_exact) {
  const Window window =
      sliding_window(attributes, spatial_dims(x.shape()), kernel_of(attributes, weights));
  const int64_t outputs = weights.dim(0);
  const int64_t groups = group_count(attributes, outputs);
  check_operands(x, weights, bias, x.dim(1) % groups == 0 && x.dim(1) / groups == weights.dim(1),
                 outputs);
  Tensor y = Tensor::uninitialized(x.type(), image_shape(x.dim(0), outputs, window.output));
  if (y.size() == 0) return y;
  if (x.type() == DataType::kFloat && x.size() > 0 && compute::pads_modestly(window)) {
    compute::convolve(
        {window, x.dim(0), groups, weights.dim(1), outputs / groups, weights.data<float>(),
         bias ? bias->data<float>() : nullptr, clamp, is_exact},
        x.data<float>(), y.mutable_data<float>());
    return y;
  }
  dispatch<float, double, int32_t>(
      x.type(), [&]<class T>() { convolve_plainly<T>(window, groups, x, weights, bias, y); });
  if (x.type() == DataType::kFloat)
    compute::clamp(y.values<float>(), clamp, y.mutable_data<float>());
  return y;
}

std::optional<Dims> conv_shape(ShapeContext& context, size_t x_input, size_t weights_input) {
  return shape_by_weights(context, context.shape(x_input), context.shape(weights_input),
                          std::nullopt);
}

}  // namespace onnxquant
