// DFT, STFT, the windows and MelWeightMatrix.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/fourier_transform.h"
#include "core/operands.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/support/parallel.h"

namespace onnxquant {
namespace {

std::optional<Dim> scalar_contents(const ShapeContext& context, size_t index) {
  const std::optional<Dims> contents = context.contents(index);
  return contents && contents->size() == 1 ? std::optional(contents->front()) : std::nullopt;
}

Dim scalar_or_unknown(ShapeContext& context, size_t index) {
  const std::optional<Dim> value = scalar_contents(context, index);
  return value ? *value : context.unknown_dim();
}

/// A tensor whose last axis has a real part, and maybe an imaginary one.
class Signal {
 public:
  explicit Signal(const Tensor& tensor)
      : values_(tensor.cast(DataType::kDouble)), is_complex_(tensor.dim(-1) == 2) {
    require(is_complex_ || tensor.dim(-1) == 1,
            "a signal's last dim must be 1 or 2, but its shape is ", tensor.shape());
  }

  Complex operator[](int64_t index) const {
    const double* data = values_.data<double>();
    return is_complex_ ? Complex(data[2 * index], data[2 * index + 1]) : data[index];
  }

 private:
  Tensor values_;
  bool is_complex_;
};

int transformed_axis(const Node& node, std::optional<int64_t> axis_input, int64_t rank) {
  constexpr int kFirstOpsetWithAxisInput = 20;
  const int64_t given = axis_input.value_or(
      node.attributes.get_int("axis", node.opset() < kFirstOpsetWithAxisInput ? 1 : -2));
  const int axis = normalize_axis(given, rank);
  require(axis < rank - 1, "the last axis holds the complex parts, and cannot be transformed");
  return axis;
}

void infer_dft(ShapeContext& context) {
  std::optional<Dims> shape = context.input(0).shape;
  context.set_output(0, context.input(0).element, std::nullopt);
  if (!shape) return;
  const bool is_onesided = context.attributes().get_int("onesided", 0);
  const bool gives_reals = is_onesided && context.attributes().get_int("inverse", 0);
  const std::optional<Dim> axis = scalar_contents(context, 2);
  if (context.has_input(2) && !(axis && axis->constant())) {
    if (is_onesided || context.has_input(1)) shape = context.unknown_dims(shape->size());
  } else {
    Dim& dim = (*shape)[transformed_axis(context.node(), axis ? axis->constant() : std::nullopt,
                                         shape->size())];
    dim = context.has_input(1) ? scalar_or_unknown(context, 1) : gives_reals ? (dim - 1) * 2 : dim;
    if (is_onesided && !gives_reals) dim = floor_div(dim, 2) + 1;
  }
  (*shape)[normalize_axis(-1, shape->size())] = gives_reals ? 1 : 2;
  context.set_output(0, context.input(0).element, shape);
}

void run_dft(KernelContext& context) {
  const Tensor& input = context.input(0);
  const Signal signal(input);
  const bool is_onesided = context.attributes().get_int("onesided", 0);
  const bool is_inverse = context.attributes().get_int("inverse", 0);
  const bool gives_reals = is_onesided && is_inverse;
  const int axis = transformed_axis(
      context.node(),
      context.has_input(2) ? std::optional(context.input(2).to_int()) : std::nullopt, input.rank());
  Shape shape(input.shape().begin(), input.shape().end() - 1);
  const auto [outer, given, inner] = split_at_axis(shape, axis);
  const int64_t length = context.has_input(1) ? context.input(1).to_int()
                         : gives_reals        ? element_count(Shape{given, 2}) - 2
                                              : given;
  const FourierTransform transform(length);
  const int64_t half = length / 2 + 1, kept = is_onesided && !is_inverse ? half : length;
  shape[axis] = kept;
  shape.push_back(gives_reals ? 1 : 2);
  Tensor output = Tensor::uninitialized(DataType::kDouble, shape);
  parallel_for(outer * inner, items_per_task(length * 16), [&](int64_t begin, int64_t end) {
    std::vector<Complex> values;
    for (int64_t line = begin; line < end; ++line) {
      values.assign(length, 0);
      for (int64_t i = 0; i < std::min(given, gives_reals ? half : length); ++i) {
        const Complex value = signal[(line / inner * given + i) * inner + line % inner];
        if (gives_reals && i > 0) values[length - i] = value;
        values[i] = is_inverse ? std::conj(value) : value;
      }
      transform.apply(values);
      for (int64_t i = 0; i < kept; ++i) {
        const Complex value =
            is_inverse ? std::conj(values[i]) / static_cast<double>(length) : values[i];
        double* target = output.mutable_data<double>() +
                         ((line / inner * kept + i) * inner + line % inner) * shape.back();
        target[0] = value.real();
        if (!gives_reals) target[1] = value.imag();
      }
    }
  });
  context.set_output(0, output.cast(input.type()));
}

void infer_stft(ShapeContext& context) {
  const Dims* signal = context.shape(0);
  const Dims dims = signal && signal->size() == 2 ? *signal : dims_of_rank(context, 0, 3);
  const Dim length = context.has_input(2)   ? dims_of_rank(context, 2, 1)[0]
                     : context.has_input(3) ? scalar_or_unknown(context, 3)
                                            : dims[1];
  const std::optional<Dim> step = scalar_contents(context, 1);
  const Dim frames = step && step->lower_bound() > 0 ? floor_div(dims[1] - length, *step) + 1
                                                     : context.unknown_dim();
  const Dim bins = context.attributes().get_int("onesided", 1) ? floor_div(length, 2) + 1 : length;
  context.set_output(0, context.input(0).element, Dims{dims[0], frames, bins, 2});
}

void run_stft(KernelContext& context) {
  Tensor input = context.input(0);
  // PyTorch's exporter leaves out the last axis of a real signal.
  if (input.rank() == 2) input = input.reshaped({input.dim(0), input.dim(1), 1});
  require_rank(input, 3, "the signal");
  const Signal signal(input);
  const int64_t samples = input.dim(1), step = context.input(1).to_int();
  const int64_t length = context.has_input(3)   ? context.input(3).to_int()
                         : context.has_input(2) ? context.input(2).size()
                                                : samples;
  require(step > 0, "frame_step must be positive, but is ", step);
  require(length <= samples, "a frame of ", length, " is longer than the signal of ", samples);
  const FourierTransform transform(length);
  const Tensor window = context.has_input(2) ? context.input(2).cast(DataType::kDouble)
                                             : broadcast_to(Tensor::scalar(1.0), {length});
  require_shape(window, {length}, "the window");
  const int64_t frames = (samples - length) / step + 1;
  const int64_t bins = context.attributes().get_int("onesided", 1) ? length / 2 + 1 : length;
  Tensor output = Tensor::uninitialized(DataType::kDouble, {input.dim(0), frames, bins, 2});
  parallel_for(input.dim(0) * frames, items_per_task(length * 16), [&](int64_t begin, int64_t end) {
    std::vector<Complex> values(length);
    for (int64_t frame = begin; frame < end; ++frame) {
      const int64_t start = frame / frames * samples + frame % frames * step;
      for (int64_t i = 0; i < length; ++i) values[i] = signal[start + i] * window.data<double>()[i];
      transform.apply(values);
      std::copy_n(reinterpret_cast<const double*>(values.data()), 2 * bins,
                  output.mutable_data<double>() + frame * 2 * bins);
    }
  });
  context.set_output(0, output.cast(input.type()));
}

DataType output_datatype(const Attributes& attributes) {
  return static_cast<DataType>(
      attributes.get_int("output_datatype", static_cast<int64_t>(DataType::kFloat)));
}

void infer_window(ShapeContext& context) {
  context.set_output(0, output_datatype(context.attributes()), Dims{scalar_or_unknown(context, 0)});
}

void run_cosine_window(KernelContext& context, double constant, double first, double second) {
  Tensor window = Tensor::uninitialized(DataType::kDouble, {context.input(0).to_int()});
  const double period = window.size() - (context.attributes().get_int("periodic", 1) ? 0 : 1);
  for (int64_t i = 0; i < window.size(); ++i) {
    const double angle = 2 * std::numbers::pi * i / period;
    window.mutable_data<double>()[i] =
        constant - first * std::cos(angle) + second * std::cos(2 * angle);
  }
  context.set_output(0, window.cast(output_datatype(context.attributes())));
}

void run_blackman_window(KernelContext& context) { run_cosine_window(context, 0.42, 0.5, 0.08); }

void run_hann_window(KernelContext& context) { run_cosine_window(context, 0.5, 0.5, 0); }

void run_hamming_window(KernelContext& context) {
  constexpr int kFirstOpsetWithCoefficients = 29;
  if (context.opset() < kFirstOpsetWithCoefficients)
    return run_cosine_window(context, 25.0 / 46, 21.0 / 46, 0);
  run_cosine_window(context, context.attributes().get_float("alpha", 0.54F),
                    context.attributes().get_float("beta", 0.46F), 0);
}

void infer_mel_weight_matrix(ShapeContext& context) {
  context.set_output(
      0, output_datatype(context.attributes()),
      Dims{floor_div(scalar_or_unknown(context, 1), 2) + 1, scalar_or_unknown(context, 0)});
}

void run_mel_weight_matrix(KernelContext& context) {
  const int64_t bands = context.input(0).to_int(), length = context.input(1).to_int();
  require(length >= 0, "dft_length is negative");
  const int64_t bins = length / 2 + 1;
  Tensor weights = Tensor::zeros(DataType::kDouble, {bins, bands});
  // Mels up to a constant factor, which cancels.
  constexpr double kCornerHertz = 700;
  const double low = std::log1p(context.input(3).to_double() / kCornerHertz);
  const double high = std::log1p(context.input(4).to_double() / kCornerHertz);
  const double sample_rate = context.input(2).to_double();
  const auto edge = [&](int64_t index) {
    const double hertz = kCornerHertz * std::expm1(low + index * (high - low) / (bands + 2));
    const double bin = std::floor((length + 1.0) * hertz / sample_rate);
    require(bin >= 0 && bin < bins, "the edges must lie between 0 and half the sample rate");
    return static_cast<int64_t>(bin);
  };
  for (int64_t band = 0; band < bands; ++band) {
    const int64_t left = edge(band), peak = edge(band + 1), right = edge(band + 2);
    double* column = weights.mutable_data<double>() + band;
    for (int64_t i = left; i < peak; ++i) column[i * bands] = 1.0 * (i - left) / (peak - left);
    column[peak * bands] = 1;
    for (int64_t i = peak; i < right; ++i) column[i * bands] = 1.0 * (right - i) / (right - peak);
  }
  context.set_output(0, weights.cast(output_datatype(context.attributes())));
}

const OperatorFamily kFamily{
    {"DFT", infer_dft, run_dft},
    {"STFT", infer_stft, run_stft},
    {"BlackmanWindow", infer_window, run_blackman_window},
    {"HammingWindow", infer_window, run_hamming_window},
    {"HannWindow", infer_window, run_hann_window},
    {"MelWeightMatrix", infer_mel_weight_matrix, run_mel_weight_matrix, Role::kFloatOnly,
     Precision::kAny},
};

}  // namespace
}  // namespace onnxquant
