// Kernels and shape rules share these formulas: a size is a Dim that happens to be constant.
#include "onnxquant/ops/window.h"

#include <algorithm>

#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

/// Small enough that a product of two such numbers cannot overflow.
constexpr int64_t kLargestSetting = int64_t{1} << 30;
constexpr int64_t kLongestAxis = int64_t{1} << 48;

void check_range(std::string_view name, const Shape& values, int64_t least, int64_t most) {
  for (const int64_t value : values) {
    require(value >= least && value <= most, name, " is ", values, ", but each must be from ",
            least, " to ", most);
  }
}

Shape read_setting(const Attributes& attributes, std::string_view name, size_t count,
                   int64_t least) {
  Shape values = attributes.get_ints(name);
  if (values.empty()) values.assign(count, least);
  require(values.size() == count, name, " is ", values, ", but the input's rank needs ", count,
          " numbers");
  check_range(name, values, least, kLargestSetting);
  return values;
}

/// All that does not depend on the input's size.
struct Settings {
  Settings(const Attributes& attributes, size_t rank, const Shape& kernel)
      : auto_pad(attributes.get_string("auto_pad", "NOTSET")) {
    require(rank > 0 && kernel.size() == rank, "the kernel ", kernel,
            " does not suit an input with ", rank, " spatial dims");
    check_range("the kernel's shape", kernel, 1, kLargestSetting);
    require(auto_pad.empty() || auto_pad == "NOTSET" || auto_pad == "VALID" || pads_to_same(),
            "auto_pad is ", quote(auto_pad), ", which ONNX does not define");
    Shape pads = read_setting(attributes, "pads", 2 * rank, 0);
    if (auto_pad == "VALID") pads.assign(2 * rank, 0);
    window = {.output = Shape(rank),
              .kernel = kernel,
              .strides = read_setting(attributes, "strides", rank, 1),
              .dilations = read_setting(attributes, "dilations", rank, 1),
              .pads_before = {pads.begin(), pads.begin() + rank},
              .pads_after = {pads.begin() + rank, pads.end()}};
  }

  bool pads_to_same() const { return auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER"; }
  int64_t reach(size_t axis) const {
    return (window.kernel[axis] - 1) * window.dilations[axis] + 1;
  }
  void split_padding(size_t axis, int64_t total) {
    total = std::max<int64_t>(total, 0);
    window.pads_before[axis] = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
    window.pads_after[axis] = total - window.pads_before[axis];
  }

  std::string auto_pad;
  Window window;
};

enum class Rounding { kDown, kTowardZero, kUp };

/// Only pools have ceil_mode. In ONNX Runtime they also take a window that overhangs the input by
/// less than a stride, which a convolution refuses.
Rounding rounding_of(const Attributes& attributes, WindowUse use) {
  if (use == WindowUse::kConvolution) return Rounding::kDown;
  return attributes.get_int("ceil_mode", 0) != 0 ? Rounding::kUp : Rounding::kTowardZero;
}

Dim output_length(const Settings& settings, Rounding rounding, size_t axis, const Dim& input) {
  const int64_t stride = settings.window.strides[axis];
  if (settings.pads_to_same()) return ceil_div(input, stride);
  const int64_t before = settings.window.pads_before[axis];
  const int64_t after = settings.window.pads_after[axis];
  const Dim room = input + (before + after - settings.reach(axis));
  const bool may_overhang = stride > 1 && before + after + 1 < settings.reach(axis);
  if (rounding == Rounding::kTowardZero && may_overhang) {
    return max(floor_div(room, stride), min(ceil_div(room, stride), 0)) + 1;
  }
  if (rounding != Rounding::kUp) return floor_div(room, stride) + 1;
  const Dim length = ceil_div(room, stride) + 1;
  // No window starts in the padding at the end.
  return after + stride <= settings.reach(axis) ? length
                                                : min(length, ceil_div(input + before, stride));
}

struct TransposedSettings : Settings {
  TransposedSettings(const Attributes& attributes, size_t rank, const Shape& kernel)
      : Settings(attributes, rank, kernel),
        extra(read_setting(attributes, "output_padding", rank, 0)),
        stated(attributes.get_ints("output_shape")) {
    if (stated.size() == rank + 2) stated = spatial_dims(stated);
    require(stated.empty() || stated.size() == rank, "output_shape is ", stated,
            ", but the input has ", rank, " spatial dims");
    check_range("output_shape", stated, 0, kLargestSetting);
    for (size_t axis = 0; axis < rank && pads_to_same(); ++axis) {
      split_padding(axis, reach(axis) + extra[axis] - window.strides[axis]);
    }
  }

  Dim uncropped_length(size_t axis, const Dim& input) const {
    return (input - 1) * window.strides[axis] + (reach(axis) + extra[axis]);
  }
  Dim length(size_t axis, const Dim& input) const {
    if (!stated.empty()) return stated[axis];
    return uncropped_length(axis, input) - (window.pads_before[axis] + window.pads_after[axis]);
  }

  Shape extra;
  Shape stated;
};

size_t spatial_rank(size_t rank) {
  require(rank > 2, "the input has rank ", rank,
          ", but needs a batch, channels and at least one spatial dim");
  return rank - 2;
}

void check_length(const Dim& length, const Shape& kernel) {
  require(length.upper_bound() >= 0, "the input is too small for the kernel ", kernel,
          " and its padding");
}

}  // namespace

Shape spatial_dims(const Shape& shape) {
  return {shape.end() - spatial_rank(shape.size()), shape.end()};
}

Shape image_shape(int64_t batch, int64_t channels, const Shape& spatial) {
  Shape shape = {batch, channels};
  shape.insert(shape.end(), spatial.begin(), spatial.end());
  return shape;
}

Window sliding_window(const Attributes& attributes, const Shape& input, const Shape& kernel,
                      WindowUse use) {
  Settings settings(attributes, input.size(), kernel);
  check_range("the input's size", input, 0, kLongestAxis);
  const Rounding rounding = rounding_of(attributes, use);
  Window& window = settings.window;
  window.input = input;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const Dim length = output_length(settings, rounding, axis, input[axis]);
    check_length(length, kernel);
    window.output[axis] = *length.constant();
    if (!settings.pads_to_same()) continue;
    const int64_t last_start = (window.output[axis] - 1) * window.strides[axis];
    settings.split_padding(axis, last_start + settings.reach(axis) - input[axis]);
  }
  return std::move(window);
}

Dims sliding_window_shape(const Attributes& attributes, const Dims& input, const Dim& channels,
                          const Shape& kernel, WindowUse use) {
  const Settings settings(attributes, spatial_rank(input.size()), kernel);
  const Rounding rounding = rounding_of(attributes, use);
  Dims shape = {input[0], channels};
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    shape.push_back(output_length(settings, rounding, axis, input[axis + 2]));
    check_length(shape.back(), kernel);
  }
  return shape;
}

Window transposed_window(const Attributes& attributes, const Shape& input, const Shape& kernel) {
  TransposedSettings settings(attributes, input.size(), kernel);
  check_range("the input's size", input, 0, kLargestSetting);
  Window& window = settings.window;
  window.output = input;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const Dim length = settings.length(axis, input[axis]);
    check_length(length, kernel);
    window.input.push_back(*length.constant());
    if (settings.stated.empty()) continue;
    settings.split_padding(axis,
                           *(settings.uncropped_length(axis, input[axis]) - length).constant());
  }
  return std::move(window);
}

Dims transposed_window_shape(const Attributes& attributes, const Dims& input, const Dim& channels,
                             const Shape& kernel) {
  const TransposedSettings settings(attributes, spatial_rank(input.size()), kernel);
  Dims shape = {input[0], channels};
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    shape.push_back(settings.length(axis, input[axis + 2]));
    check_length(shape.back(), kernel);
  }
  return shape;
}

}  // namespace onnxquant
