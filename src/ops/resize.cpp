// Resize, one axis at a time. Coordinates and sizes are computed in float, as runtimes do, since
// the rounding decides which pixel is the nearest.

#include "core/element_copy.h"
#include "core/interpolation.h"
#include "core/operands.h"
#include "core/size_inputs.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/support/parallel.h"

namespace onnxquant {
namespace {

constexpr size_t kRoiInput = 1, kScalesInput = 2, kSizesInput = 3;

enum class Mode { kNearest, kLinear, kCubic };
enum class Rounding { kPreferFloor, kPreferCeil, kFloor, kCeil };
enum class Aspect { kStretch, kNotLarger, kNotSmaller };
enum class Mapping {
  kHalfPixel,
  kHalfPixelSymmetric,
  kPytorchHalfPixel,
  kAlignCorners,
  kAsymmetric,
  kCrop,
  kTfHalfPixel
};

struct AxisResize {
  int axis;
  int64_t from;
  int64_t to;
  float scale;
  float roi_start = 0;
  float roi_end = 1;
};

Aspect aspect_policy(const Attributes& attributes) {
  return choice<Aspect>(attributes, "keep_aspect_ratio_policy",
                        {"stretch", "not_larger", "not_smaller"});
}

std::vector<int64_t> resized_axes(const Attributes& attributes, size_t rank) {
  return distinct_axes(attributes.get_ints("axes", first_axes(rank)), rank);
}

int64_t scaled_size(int64_t size, float scale, float rounding = 0) {
  if (scale == 1) return size;
  const float scaled = scale * size + rounding;
  require(scale > 0 && scaled < 0x1p62F, "cannot resize by a scale of ", double{scale});
  return static_cast<int64_t>(scaled);
}

Dim scaled_dim(ShapeContext& context, const Dim& dim, float scale) {
  if (const auto size = dim.constant()) return scaled_size(*size, scale);
  // Only for such fractions is the float product exact.
  for (int64_t denominator = 1; denominator <= 64; denominator *= 2) {
    const float numerator = scale * denominator;
    if (numerator >= 1 && numerator <= 256 && numerator == std::floor(numerator)) {
      return floor_div(dim * static_cast<int64_t>(numerator), denominator);
    }
  }
  return context.unknown_dim();
}

void keep_aspect_ratio(std::vector<AxisResize>& resizes, Aspect policy) {
  if (policy == Aspect::kStretch || resizes.empty()) return;
  const auto [least, most] = std::ranges::minmax(resizes, {}, &AxisResize::scale);
  for (AxisResize& resize : resizes) {
    resize.scale = policy == Aspect::kNotLarger ? least.scale : most.scale;
    resize.to = scaled_size(resize.from, resize.scale, 0.5F);
  }
}

std::vector<AxisResize> resizes_to_sizes(const Shape& shape, const std::vector<int64_t>& sizes,
                                         const Attributes& attributes) {
  const std::vector<int64_t> axes = resized_axes(attributes, shape.size());
  require(sizes.size() == axes.size(), "sizes must have ", axes.size(), " elements, but is ",
          sizes);
  std::vector<AxisResize> resizes;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t from = shape[axes[i]];
    resizes.push_back({static_cast<int>(axes[i]), from, sizes[i],
                       from > 0 ? static_cast<float>(sizes[i]) / from : 1});
  }
  keep_aspect_ratio(resizes, aspect_policy(attributes));
  return resizes;
}

void infer_resize(ShapeContext& context) {
  const Attributes& attributes = context.attributes();
  std::optional<Dims> sizes = context.contents(kSizesInput);
  if (sizes && sizes->empty()) sizes.reset();
  const Tensor* scales = context.constant(kScalesInput);
  if (scales && scales->size() == 0) scales = nullptr;
  std::optional<Dims> shape = context.input(0).shape;
  if (!shape && !attributes.has("axes") && (sizes || scales)) {
    shape = context.unknown_dims(sizes ? sizes->size() : scales->size());
  }
  if (!shape) return context.set_output(0, context.input(0).element, std::nullopt);
  const std::vector<int64_t> axes = resized_axes(attributes, shape->size());
  if (sizes && aspect_policy(attributes) != Aspect::kStretch) {
    const auto from = constant_dims(*shape), to = constant_dims(*sizes);
    sizes.reset();
    if (from && to) {
      sizes.emplace();
      for (const AxisResize& axis : resizes_to_sizes(*from, *to, attributes)) {
        sizes->emplace_back(axis.to);
      }
    }
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    Dim& dim = (*shape)[axes[i]];
    if (sizes && sizes->size() == axes.size()) {
      dim = (*sizes)[i];
    } else if (scales && scales->size() == std::ssize(axes)) {
      dim = scaled_dim(context, dim, scales->to_floats()[i]);
    } else {
      dim = context.unknown_dim();
    }
  }
  context.set_output(0, context.input(0).element, shape);
}

std::vector<AxisResize> read_resizes(const KernelContext& context, Mapping mapping) {
  const auto is_given = [&](size_t i) {
    return context.has_input(i) && context.input(i).size() > 0;
  };
  require(is_given(kScalesInput) != is_given(kSizesInput), "it needs either scales or sizes");
  const Shape& shape = context.input(0).shape();
  std::vector<AxisResize> resizes;
  if (is_given(kSizesInput)) {
    resizes = resizes_to_sizes(shape, context.input(kSizesInput).to_ints(), context.attributes());
  } else {
    const std::vector<int64_t> axes = resized_axes(context.attributes(), shape.size());
    require_shape(context.input(kScalesInput), {std::ssize(axes)}, "scales");
    const std::vector<float> scales = context.input(kScalesInput).to_floats();
    for (size_t i = 0; i < axes.size(); ++i) {
      const int64_t from = shape[axes[i]];
      resizes.push_back({static_cast<int>(axes[i]), from, scaled_size(from, scales[i]), scales[i]});
    }
  }
  if (mapping == Mapping::kCrop && is_given(kRoiInput)) {
    require_shape(context.input(kRoiInput), {2 * std::ssize(resizes)}, "roi");
    const std::vector<float> roi = context.input(kRoiInput).to_floats();
    for (size_t i = 0; i < resizes.size(); ++i) {
      resizes[i].roi_start = roi[i];
      resizes[i].roi_end = roi[resizes.size() + i];
    }
  }
  std::erase_if(resizes, [](const AxisResize& axis) {
    return axis.from == axis.to && axis.scale == 1 && axis.roi_start == 0 && axis.roi_end == 1;
  });
  // The last axis is the slow one, so it goes first, while an enlarged image is still small.
  std::ranges::sort(resizes, std::greater(), &AxisResize::axis);
  return resizes;
}

float source_coordinate(float x, const AxisResize& axis, Mapping mapping) {
  const float last = axis.from - 1;
  switch (mapping) {
    case Mapping::kHalfPixelSymmetric:
      return axis.from / 2.0F * (1 - axis.to / (axis.scale * axis.from)) + (x + 0.5) / axis.scale -
             0.5;
    case Mapping::kPytorchHalfPixel:
      return axis.to > 1 ? (x + 0.5F) / axis.scale - 0.5F : 0;
    case Mapping::kAlignCorners:
      return axis.to > 1 ? x * last / (axis.to - 1) : 0;
    case Mapping::kAsymmetric:
      return x / axis.scale;
    case Mapping::kCrop:
      if (axis.to == 1) return (axis.roi_start + axis.roi_end) / 2 * last;
      return axis.roi_start * last + x * (axis.roi_end - axis.roi_start) * last / (axis.to - 1);
    case Mapping::kTfHalfPixel:
      return (x + 0.5F) / axis.scale;
    default:
      return (x + 0.5F) / axis.scale - 0.5F;
  }
}

/// For each place along a resized axis, `count` source places and their weights.
struct Taps {
  int64_t count = 1;
  std::vector<int64_t> places;
  /// Empty for the nearest pixel.
  std::vector<float> weights;
};

Taps nearest_taps(const AxisResize& axis, Mapping mapping, const Attributes& attributes) {
  const auto rounding = choice<Rounding>(
      attributes, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  // As in ONNX Runtime, a tie that rounding has moved is still a tie.
  constexpr double kHalf = 0.5 + 1e-6;
  Taps taps;
  for (int64_t i = 0; i < axis.to; ++i) {
    const double x = bounded_coordinate(source_coordinate(i, axis, mapping));
    const double place = rounding == Rounding::kPreferFloor  ? std::ceil(x - kHalf)
                         : rounding == Rounding::kPreferCeil ? std::floor(x + kHalf)
                         : rounding == Rounding::kFloor      ? std::floor(x)
                                                             : std::ceil(x);
    taps.places.push_back(std::clamp<int64_t>(place, 0, axis.from - 1));
  }
  return taps;
}

Taps weighted_taps(const AxisResize& axis, Mapping mapping, Mode mode,
                   const Attributes& attributes) {
  const float stretch = attributes.get_int("antialias", 0) ? std::min(axis.scale, 1.0F) : 1;
  const bool excludes_outside = attributes.get_int("exclude_outside", 0);
  const float coefficient = attributes.get_float("cubic_coeff_a", kDefaultCubicCoefficient);
  const auto reach = static_cast<int64_t>(std::ceil((mode == Mode::kCubic ? 2 : 1) / stretch));
  Taps taps{2 * reach};
  for (int64_t i = 0; i < axis.to; ++i) {
    const double x = bounded_coordinate(source_coordinate(i, axis, mapping));
    const auto before = static_cast<int64_t>(std::floor(x));
    float sum = 0;
    for (int64_t place = before - reach + 1; place <= before + reach; ++place) {
      const float distance = (place - x) * stretch;
      const int64_t inside = std::clamp<int64_t>(place, 0, axis.from - 1);
      taps.places.push_back(inside);
      taps.weights.push_back(excludes_outside && inside != place ? 0
                             : mode == Mode::kCubic ? cubic_weight(distance, coefficient)
                                                    : linear_weight(distance));
      sum += taps.weights.back();
    }
    if (sum == 0 || (stretch == 1 && !excludes_outside)) continue;
    for (float& weight : std::span(taps.weights).last(taps.count)) weight /= sum;
  }
  return taps;
}

void copy_nearest(const char* source, const Taps& taps, int64_t row_bytes, char* target) {
  for (const int64_t place : taps.places) {
    copy_bytes(target, source + place * row_bytes, row_bytes);
    target += row_bytes;
  }
}

void blend(const float* __restrict source, const Taps& taps, int64_t inner,
           float* __restrict target) {
  const int64_t* places = taps.places.data();
  const float* weights = taps.weights.data();
  const int64_t size = taps.places.size();
  if (inner == 1 && taps.count == 2) {
    for (int64_t i = 0; i < size; i += 2) {
      *target++ = weights[i] * source[places[i]] + weights[i + 1] * source[places[i + 1]];
    }
    return;
  }
  for (int64_t first = 0; first < size; first += taps.count, target += inner) {
    std::fill_n(target, inner, 0);
    for (int64_t tap = first; tap < first + taps.count; tap += 2) {
      const float* a = source + places[tap] * inner;
      const float* b = source + places[tap + 1] * inner;
      const float wa = weights[tap], wb = weights[tap + 1];
      for (int64_t i = 0; i < inner; ++i) target[i] += wa * a[i] + wb * b[i];
    }
  }
}

Tensor resize_axis(const Tensor& input, const AxisResize& axis, Mapping mapping, Mode mode,
                   const Attributes& attributes) {
  Shape shape = input.shape();
  shape[axis.axis] = axis.to;
  Tensor output = Tensor::uninitialized(input.type(), shape);
  const Taps taps = mode == Mode::kNearest ? nearest_taps(axis, mapping, attributes)
                                           : weighted_taps(axis, mapping, mode, attributes);
  const AxisSplit split = split_at_axis(shape, axis.axis);
  const int64_t row_bytes = byte_count(input.type(), split.inner);
  parallel_for(split.outer, items_per_task(axis.to * split.inner), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (mode == Mode::kNearest) {
        copy_nearest(input.bytes().data() + i * axis.from * row_bytes, taps, row_bytes,
                     output.mutable_bytes() + i * axis.to * row_bytes);
      } else {
        blend(input.data<float>() + i * axis.from * split.inner, taps, split.inner,
              output.mutable_data<float>() + i * axis.to * split.inner);
      }
    }
  });
  return output;
}

void fill_outside_crop(Tensor& output, const AxisResize& axis, float value) {
  const AxisSplit split = split_at_axis(output.shape(), axis.axis);
  const Tensor row = broadcast_to(Tensor::scalar(value).cast(output.type()), {split.inner});
  for (int64_t i = 0; i < split.outer * axis.to; ++i) {
    const float x = source_coordinate(i % axis.to, axis, Mapping::kCrop);
    if (x >= 0 && x <= axis.from - 1) continue;
    std::ranges::copy(row.bytes(), output.mutable_bytes() + i * row.bytes().size());
  }
}

Tensor round_to_integers(Tensor values, DataType type) {
  const float count = std::ldexp(1.0F, bit_width(type));
  const bool is_signed = Tensor::scalar<int8_t>(-1).cast(type).to_double() < 0;
  const float least = is_signed ? -count / 2 : 0;
  for (float& value : values.mutable_values<float>()) {
    value = std::clamp(std::nearbyint(value), least, least + count - 1);
  }
  return values.cast(type);
}

void run_resize(KernelContext& context) {
  const Attributes& attributes = context.attributes();
  const auto mode = choice<Mode>(attributes, "mode", {"nearest", "linear", "cubic"});
  const auto mapping =
      choice<Mapping>(attributes, "coordinate_transformation_mode",
                      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                       "asymmetric", "tf_crop_and_resize", "tf_half_pixel_for_nn"});
  const Tensor& input = context.input(0);
  const std::vector<AxisResize> resizes = read_resizes(context, mapping);
  if (resizes.empty()) return context.set_output(0, input);
  Shape shape = input.shape();
  for (const AxisResize& axis : resizes) shape[axis.axis] = axis.to;
  if (byte_count(input.type(), element_count(shape)) == 0) {
    return context.set_output(0, Tensor::zeros(input.type(), shape));
  }
  require(input.size() > 0, "cannot resize the empty shape ", input.shape(), " to ", shape);
  if (bit_width(input.type()) < 8) fail_on_unsupported_type(input.type());
  Tensor result = mode == Mode::kNearest ? input : input.cast(DataType::kFloat);
  for (const AxisResize& axis : resizes) {
    result = resize_axis(result, axis, mapping, mode, attributes);
  }
  for (const AxisResize& axis : resizes) {
    if (mapping != Mapping::kCrop) break;
    fill_outside_crop(result, axis, attributes.get_float("extrapolation_value", 0));
  }
  const bool needs_rounding = mode != Mode::kNearest && is_integer(input.type());
  context.set_output(
      0, needs_rounding ? round_to_integers(result, input.type()) : result.cast(input.type()));
}

const OperatorFamily kFamily{
    {"Resize", infer_resize, run_resize, Role::kMovesValues, Precision::kAny},
};

}  // namespace
}  // namespace onnxquant
