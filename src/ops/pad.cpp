// Operators that add or remove a border.

#include <algorithm>

#include "core/element_copy.h"
#include "core/size_inputs.h"
#include "onnxquant/ops/operator.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

constexpr int64_t kLargestPad = int64_t{1} << 40;
constexpr int64_t kFill = -1;

enum class PadMode { kConstant, kReflect, kEdge, kWrap };

PadMode pad_mode(const Attributes& attributes) {
  const std::string mode = attributes.get_string("mode", "constant");
  if (mode == "reflect") return PadMode::kReflect;
  if (mode == "edge") return PadMode::kEdge;
  if (mode == "wrap") return PadMode::kWrap;
  require(mode == "constant", "the mode ", quote(mode), " is unknown");
  return PadMode::kConstant;
}

// One axis. Negative pads crop first, and the border is made from what is kept.
struct PaddedAxis {
  PaddedAxis(int64_t length, int64_t before, int64_t after) {
    require(std::max(before, after) < kLargestPad && std::min(before, after) > -kLargestPad &&
                !__builtin_add_overflow(length, before + after, &size) && size >= 0,
            "cannot pad a size of ", length, " by ", before, " and ", after);
    lead = std::clamp<int64_t>(before, 0, size);
    first = std::max<int64_t>(-before, 0);
    kept = std::max<int64_t>(length - first + std::min<int64_t>(after, 0), 0);
  }

  // The input's index for an index of the result, or kFill.
  int64_t source(int64_t index, PadMode mode) const {
    const int64_t i = index - lead;
    if (i >= 0 && i < kept) return first + i;
    if (mode == PadMode::kConstant) return kFill;
    if (mode == PadMode::kEdge || kept == 1) return first + std::clamp<int64_t>(i, 0, kept - 1);
    const int64_t period = mode == PadMode::kWrap ? kept : 2 * (kept - 1);
    const int64_t phase = (i % period + period) % period;
    return first + (phase < kept ? phase : period - phase);
  }

  int64_t size = 0;
  int64_t lead;
  int64_t first;
  int64_t kept;
};

// Writes the result in order, one axis to a level of recursion.
struct PadWriter {
  void write(size_t depth, const char* from) {
    const PaddedAxis& axis = axes[depth];
    const int64_t step = strides[depth] * std::ssize(fill);
    for (int64_t index = 0; index < axis.size; ++index) {
      const int64_t source = axis.source(index, mode);
      if (source == kFill) {
        for (int64_t i = 0; i < result_strides[depth]; ++i) append(fill.data(), fill.size());
      } else if (depth + 1 < axes.size()) {
        write(depth + 1, from + source * step);
      } else {
        const int64_t run = index == axis.lead ? axis.kept : 1;
        append(from + source * step, run * step);
        index += run - 1;
      }
    }
  }

  void append(const char* from, size_t bytes) {
    copy_bytes(to, from, bytes);
    to += bytes;
  }

  std::span<const PaddedAxis> axes;
  PadMode mode;
  Shape strides;
  Shape result_strides;
  std::string_view fill;
  char* to;
};

// `value` is undefined for zero.
Tensor pad(const Tensor& input, const Shape& before, const Shape& after, PadMode mode,
           const Tensor& value) {
  std::vector<PaddedAxis> axes;
  Shape shape;
  size_t changed_axes = 0;
  for (int axis = 0; axis < input.rank(); ++axis) {
    shape.push_back(axes.emplace_back(input.dim(axis), before[axis], after[axis]).size);
    if (before[axis] != 0 || after[axis] != 0) changed_axes = axis + 1;
  }
  if (changed_axes == 0) return input;
  require(mode == PadMode::kConstant || element_count(shape) == 0 ||
              std::ranges::count(axes, 0, &PaddedAxis::kept) == 0,
          "nothing of the shape ", input.shape(), " is left to make the border from");
  std::vector<Tensor> inputs{input};
  if (value.is_defined()) inputs.push_back(value.cast(input.type()).reshaped({}));
  return move_elements(inputs, [&](std::span<const Tensor> sources) {
    const Tensor fill = sources.size() > 1 ? sources[1] : Tensor::zeros(sources[0].type(), {});
    if (input.size() == 0) return broadcast_to(fill, shape);
    Tensor result = Tensor::uninitialized(fill.type(), shape);
    if (result.size() == 0) return result;
    PadWriter writer{std::span(axes).first(changed_axes),
                     mode,
                     strides_of(input.shape()),
                     strides_of(shape),
                     fill.bytes(),
                     result.mutable_bytes()};
    const char* from = sources[0].bytes().data();
    writer.write(0, from);
    return result;
  });
}

void infer_pad(ShapeContext& context) {
  std::optional<Dims> shape = context.input(0).shape;
  const std::optional<Dims> pads = context.contents(1);
  if (!shape && pads && !context.has_input(3)) shape = context.unknown_dims(pads->size() / 2);
  if (!shape) return infer_like_input(context);
  const auto given = context.has_input(3) ? context.constant_ints(3) : first_axes(shape->size());
  const Shape axes = given ? distinct_axes(*given, shape->size()) : first_axes(shape->size());
  const bool is_known = given && pads && pads->size() == 2 * axes.size();
  for (size_t i = 0; i < axes.size(); ++i) {
    Dim& dim = (*shape)[axes[i]];
    dim = is_known ? dim + (*pads)[i] + (*pads)[axes.size() + i] : context.data_dependent_dim();
  }
  context.set_output(0, context.input(0).element, std::move(shape));
}

void run_pad(KernelContext& context) {
  const Tensor& input = context.input(0);
  const std::vector<int64_t> pads = context.input(1).to_ints();
  const Shape axes = context.has_input(3) ? distinct_axes(context.input(3).to_ints(), input.rank())
                                          : first_axes(input.rank());
  require(pads.size() == 2 * axes.size(), "the pads ", pads, " do not fit ", axes.size(), " axes");
  Shape before(input.rank(), 0);
  Shape after(input.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = pads[i];
    after[axes[i]] = pads[axes.size() + i];
  }
  const bool has_value = context.has_input(2) && context.input(2).size() > 0;
  context.set_output(0, pad(input, before, after, pad_mode(context.attributes()),
                            has_value ? context.input(2) : Tensor()));
}

std::vector<int64_t> cropped_axes(const Attributes& attributes, size_t rank) {
  return distinct_axes(attributes.get_ints("axes", first_axes(rank)), rank);
}

void infer_center_crop_pad(ShapeContext& context) {
  std::optional<Dims> shape = context.input(0).shape;
  if (!shape) return infer_like_input(context);
  const std::vector<int64_t> axes = cropped_axes(context.attributes(), shape->size());
  const std::optional<Dims> sizes = input_sizes(context, 1);
  require(!sizes || sizes->size() == axes.size(), "the sizes do not fit the axes");
  for (size_t i = 0; i < axes.size(); ++i) {
    (*shape)[axes[i]] = sizes ? (*sizes)[i] : context.data_dependent_dim();
  }
  context.set_output(0, context.input(0).element, std::move(shape));
}

void run_center_crop_pad(KernelContext& context) {
  const Tensor& input = context.input(0);
  const Shape sizes = context.input(1).to_ints();
  const std::vector<int64_t> axes = cropped_axes(context.attributes(), input.rank());
  require(
      sizes.size() == axes.size() && std::ranges::none_of(sizes, [](int64_t n) { return n < 0; }),
      "the sizes ", sizes, " do not fit the axes ", axes);
  Shape before(input.rank(), 0);
  Shape after(input.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t growth = sizes[i] - input.dim(axes[i]);
    before[axes[i]] = growth / 2;
    after[axes[i]] = growth - growth / 2;
  }
  context.set_output(0, pad(input, before, after, PadMode::kConstant, {}));
}

const OperatorFamily kFamily{
    {"Pad", infer_pad, run_pad, Role::kFloatOnly, Precision::kAny},
    {"CenterCropPad", infer_center_crop_pad, run_center_crop_pad, Role::kFloatOnly,
     Precision::kAny},
};

}  // namespace
}  // namespace onnxquant
