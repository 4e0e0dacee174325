// Operators that join tensors and cut them.

#include <algorithm>
#include <limits>

#include "core/size_inputs.h"
#include "onnxquant/ops/operator.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

void infer_concat(ShapeContext& context) {
  DataType element = DataType::kUndefined;
  std::vector<const Dims*> parts;
  for (size_t i = 0; i < context.input_count(); ++i) {
    if (element == DataType::kUndefined) element = context.input(i).element;
    if (context.shape(i)) parts.push_back(context.shape(i));
  }
  if (parts.empty()) return context.set_output(0, element, std::nullopt);
  const size_t rank = parts[0]->size();
  const int axis = normalize_axis(context.attributes().get_int("axis"), std::ssize(*parts[0]));
  Dim length = 0;
  for (const Dims* part : parts) {
    require(part->size() == rank, "the inputs differ in rank");
    length = length + (*part)[axis];
  }
  if (parts.size() < context.input_count()) length = length + context.unknown_dim();

  // The other dims of an empty part are least to be trusted: runtimes do not check them.
  const auto is_empty = [&](const Dims* part) { return (*part)[axis] == 0; };
  if (!std::ranges::all_of(parts, is_empty)) std::erase_if(parts, is_empty);
  const auto filled = std::ranges::find_if(
      parts, [&](const Dims* part) { return (*part)[axis].lower_bound() > 0; });
  Dims shape = filled == parts.end() ? *parts[0] : **filled;
  for (const Dims* part : parts) {
    if (filled != parts.end() && (*part)[axis].lower_bound() <= 0) continue;
    for (size_t i = 0; i < rank; ++i) {
      if (!shape[i].constant() && (*part)[i].constant()) shape[i] = (*part)[i];
    }
  }
  shape[axis] = length;
  context.set_output(0, element, std::move(shape));
}

void run_concat(KernelContext& context) {
  std::vector<Tensor> parts;
  parts.reserve(context.input_count());
  for (size_t i = 0; i < context.input_count(); ++i) parts.push_back(context.input(i));
  context.set_output(0, concatenate(parts, context.attributes().get_int("axis")));
}

// Since opset 18 the last part may be shorter.
Dims equal_parts(const Dim& length, int64_t count, int opset) {
  require(count > 0, "it has no outputs");
  Dims sizes(count, opset < 18 ? floor_div(length, count) : ceil_div(length, count));
  if (opset >= 18) sizes.back() = length - sizes[0] * (count - 1);
  return sizes;
}

void infer_split(ShapeContext& context) {
  const size_t count = context.output_count();
  std::optional<Dims> shape = context.input(0).shape;
  std::optional<Dims> sizes;
  int axis = 0;
  if (shape) {
    axis = normalize_axis(context.attributes().get_int("axis", 0), std::ssize(*shape));
    const bool is_listed = context.has_input(1) && small_size(context, 1, 0) != 0;
    sizes =
        is_listed ? input_sizes(context, 1) : equal_parts((*shape)[axis], count, context.opset());
    require(!sizes || sizes->size() == count, "the sizes do not fit the outputs");
  }
  for (size_t i = 0; i < count; ++i) {
    if (shape) {
      const Dim& whole = (*context.shape(0))[axis];
      (*shape)[axis] = count == 1 ? whole : sizes ? (*sizes)[i] : context.data_dependent_dim(whole);
    }
    context.set_output(i, context.input(0).element, shape);
  }
}

void run_split(KernelContext& context) {
  const Tensor& input = context.input(0);
  const int64_t axis = context.attributes().get_int("axis", 0);
  const int64_t length = input.dim(axis);
  const size_t count = context.output_count();
  std::vector<int64_t> sizes;
  if (context.has_input(1)) sizes = context.input(1).to_ints();
  if (sizes.empty())
    sizes = constant_dims(equal_parts(length, count, context.opset())).value_or(sizes);
  int64_t left = length;
  for (const int64_t size : sizes) left = size >= 0 && size <= left ? left - size : -1;
  require(sizes.size() == count && left == 0, "cannot split a size of ", length, " into ", count,
          " parts of sizes ", sizes);
  int64_t begin = 0;
  for (size_t i = 0; i < count; begin += sizes[i++]) {
    if (context.wants_output(i))
      context.set_output(i, slice_axis(input, axis, begin, begin + sizes[i]));
  }
}

// ONNX Runtime reads these ends as "all the way", in either direction.
bool is_open_end(const Dim& end) {
  return end == std::numeric_limits<int32_t>::max() || end == kNoUpperBound;
}

// An index as counted from the front. Empty if its sign is not known.
std::optional<Dim> from_front(const Dim& index, const Dim& length) {
  // No tensor is that long, and adding to such numbers would overflow.
  constexpr int64_t kFar = int64_t{1} << 56;
  if (index.lower_bound() >= kFar) return length;
  if (index.upper_bound() <= -kFar) return -1;
  if (index == length || is_at_most(0, index)) return index;
  if (index.upper_bound() < 0) return index + length;
  return std::nullopt;
}

// Leans on a length never being negative, which its expression need not show.
std::optional<Dim> sliced_length(const Dim& length, const Dim& start, const Dim& end,
                                 int64_t step) {
  require(step != 0, "a step is 0");
  const std::optional<Dim> first = from_front(start, length);
  const std::optional<Dim> last =
      is_open_end(end) ? Dim(step > 0 ? length : -1) : from_front(end, length);
  if (!first || !last || step == kNoLowerBound) return std::nullopt;
  if (step < 0) {
    if (*first == length - 1 && *last == -1) return ceil_div(length, -step);
    return ceil_div(max(min(max(*first, 0), length - 1) - max(*last, -1), 0), -step);
  }
  const Dim begin = max(*first, 0);
  const Dim stop = min(*last, length);
  const bool never_reverses = begin == 0 && (*last == length || is_at_most(0, *last));
  return ceil_div(never_reverses ? stop : max(stop - begin, 0), step);
}

void infer_slice(ShapeContext& context) {
  std::optional<Dims> shape = context.input(0).shape;
  if (!shape) return infer_like_input(context);
  const std::optional<size_t> count = small_size(context, 1, shape->size());
  std::optional<std::vector<int64_t>> axes = context.constant_ints(3);
  if (!context.has_input(3) && count) axes = first_axes(*count);
  const bool knows_axes = axes.has_value();
  axes = knows_axes ? distinct_axes(*axes, shape->size()) : first_axes(shape->size());

  const std::optional<Dims> starts = context.contents(1);
  const std::optional<Dims> ends = context.contents(2);
  const auto steps = context.has_input(4) ? context.constant_ints(4) : Shape(axes->size(), 1);
  const bool is_known = knows_axes && starts && ends && steps && starts->size() == axes->size() &&
                        ends->size() == axes->size() && steps->size() == axes->size();
  for (size_t i = 0; i < axes->size(); ++i) {
    Dim& dim = (*shape)[(*axes)[i]];
    const std::optional<Dim> length =
        is_known ? sliced_length(dim, (*starts)[i], (*ends)[i], (*steps)[i]) : std::nullopt;
    dim = length ? *length : context.data_dependent_dim(dim);
  }
  context.set_output(0, context.input(0).element, std::move(shape));
}

void run_slice(KernelContext& context) {
  const Tensor& input = context.input(0);
  const std::vector<int64_t> starts = context.input(1).to_ints();
  const std::vector<int64_t> ends = context.input(2).to_ints();
  const size_t count = starts.size();
  const std::vector<int64_t> axes = distinct_axes(
      context.has_input(3) ? context.input(3).to_ints() : first_axes(count), input.rank());
  const Shape steps = context.has_input(4) ? context.input(4).to_ints() : Shape(count, 1);
  require(ends.size() == count && axes.size() == count && steps.size() == count,
          "starts, ends, axes and steps differ in length");

  Shape shape = input.shape();
  Shape strides = strides_of(shape);
  int64_t offset = 0;
  for (size_t i = 0; i < count; ++i) {
    require(steps[i] != 0, "a step is 0");
    const int64_t length = shape[axes[i]];
    if (length == 0) continue;
    const int64_t step = std::clamp(steps[i], -length, length);
    const int64_t back = step < 0;
    const auto clamped = [&](int64_t index, int64_t lowest) {
      return std::clamp(index < 0 ? index + length : index, lowest, length - back);
    };
    const int64_t first = clamped(starts[i], 0);
    const int64_t last = back && is_open_end(ends[i]) ? -1 : clamped(ends[i], -back);
    const int64_t distance = back ? first - last : last - first;
    shape[axes[i]] = distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0;
    if (distance > 0) offset += first * strides[axes[i]];
    strides[axes[i]] *= step;
  }
  context.set_output(0, copy_strided(input, std::move(shape), strides, offset));
}

const OperatorFamily kFamily{
    {"Concat", infer_concat, run_concat, Role::kJoins, Precision::kAny},
    {"Split", infer_split, run_split, Role::kMovesValues, Precision::kAny},
    {"Slice", infer_slice, run_slice, Role::kMovesValues, Precision::kAny},
};

}  // namespace
}  // namespace onnxquant
