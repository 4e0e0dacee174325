// Operators that read or change a shape and leave the elements where they are.

#include <algorithm>
#include <array>

#include "core/size_inputs.h"
#include "onnxquant/ops/operator.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/limits.h"

namespace onnxquant {
namespace {

template <class Sizes>
Sizes selected_dims(const Attributes& attributes, const Sizes& shape) {
  const int64_t rank = std::ssize(shape);
  const auto position = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = position(attributes.get_int("start", 0));
  const int64_t end = std::max(start, position(attributes.get_int("end", rank)));
  return {shape.begin() + start, shape.begin() + end};
}

void infer_shape(ShapeContext& context) {
  if (!context.shape(0)) return context.set_output(0, DataType::kInt64, context.unknown_dims(1));
  Dims dims = selected_dims(context.attributes(), *context.shape(0));
  context.set_output(0, {DataType::kInt64, Dims{std::ssize(dims)}, dims});
}

void run_shape(KernelContext& context) {
  context.set_output(0,
                     Tensor::vector(selected_dims(context.attributes(), context.input(0).shape())));
}

void infer_size(ShapeContext& context) {
  Type type{DataType::kInt64, Dims{}};
  if (context.shape(0)) type.contents = Dims{product(*context.shape(0))};
  context.set_output(0, std::move(type));
}

void run_size(KernelContext& context) {
  context.set_output(0, Tensor::scalar(context.input(0).size()));
}

bool divides(const Dim& divisor, const Dim& dim) {
  return divisor != 0 && floor_div(dim, divisor) * divisor == dim;
}

// The input's element count over that of `known`. Cancelling first keeps the products short.
Dim remaining_size(Dims input, const Dims& known) {
  Dims divisors;
  for (const Dim& dim : known) {
    const auto same = std::ranges::find(input, dim);
    if (same != input.end()) {
      input.erase(same);
    } else {
      divisors.push_back(dim);
    }
  }
  return floor_div(product(input), product(divisors));
}

// Whether it depends on the inputs' sizes alone, and is positive on the smallest and on large ones.
bool is_filled_with_inputs(const Dim& dim) {
  return std::ranges::all_of(std::array<int64_t, 2>{1, 4096}, [&](int64_t size) {
    return dim.evaluate([&](const DimSymbol& symbol) {
      return symbol.source == DimSymbol::Source::kInput ? std::optional(size) : std::nullopt;
    }) > 0;
  });
}

// Whether both could be 0 without the model's input being empty in two unrelated ways.
bool can_vanish_together(const Dim& a, const Dim& b) {
  if (b.lower_bound() > 0) return false;
  const std::vector<const DimSymbol*> others = b.symbols();
  return !is_filled_with_inputs(a) || !is_filled_with_inputs(b) ||
         std::ranges::any_of(a.symbols(), [&](auto* s) { return std::ranges::count(others, s); });
}

// Whether a computed entry of the target is the result's dim even if it comes out as 0, which
// Reshape reads as "copy the input's dim".
bool survives_zero(const Dims* input, const Dims& target, size_t axis, bool keeps_size) {
  const Dim& size = target[axis];
  if (size.lower_bound() > 0) return true;
  if (!input) return false;
  if (axis >= input->size()) return true;
  const Dim& copied = (*input)[axis];
  if (size == copied || divides(size, copied) ||
      (divides(copied, size) && floor_div(size, copied).lower_bound() > 0)) {
    return true;
  }
  // The input is then empty, so the node fails unless another entry is 0 too.
  for (size_t other = 0; other < target.size() && keeps_size; ++other) {
    if (other != axis && can_vanish_together(size, target[other])) return false;
  }
  return keeps_size;
}

Dims reshaped_dims(ShapeContext& context, Dims target) {
  const Dims* input = context.shape(0);
  const bool allows_zero = context.attributes().get_int("allowzero", 0) != 0;
  for (size_t axis = 0; axis < target.size() && !allows_zero; ++axis) {
    if (target[axis] != 0) continue;
    require(!input || axis < input->size(), "there is no dim to copy");
    target[axis] = input ? (*input)[axis] : context.unknown_dim();
  }
  const bool has_free_dim = std::ranges::count(target, -1) > 0;
  const bool keeps_size = input && !has_free_dim && product(target) == product(*input);

  Dims known;
  std::vector<size_t> open;
  for (size_t axis = 0; axis < target.size(); ++axis) {
    const Dim& size = target[axis];
    require(size.upper_bound() >= -1, "a size is negative");
    const bool is_not_free = size.lower_bound() >= 0 || has_free_dim || keeps_size ||
                             (input && std::ranges::count(*input, size) > 0);
    if (size != -1 && is_not_free &&
        (allows_zero || survives_zero(input, target, axis, keeps_size))) {
      known.push_back(size);
    } else {
      open.push_back(axis);
    }
  }
  // The one open dim is what is left over, provided that the others do not make the tensor empty.
  // A -1 beside a 0 is an error.
  if (input && open.size() == 1 && (has_free_dim || product(known).lower_bound() > 0)) {
    target[open[0]] = remaining_size(*input, known);
    return target;
  }
  size_t free_axis = target.size();
  for (const size_t axis : open) {
    if (input && target[axis] == -1 && free_axis == target.size()) {
      free_axis = axis;
    } else {
      target[axis] = known.emplace_back(context.unknown_dim());
    }
  }
  if (free_axis < target.size()) target[free_axis] = remaining_size(*input, known);
  return target;
}

void infer_reshape(ShapeContext& context) {
  std::optional<Dims> shape = context.contents(1);
  if (shape) {
    require(shape->size() <= limits::kRank, "the rank is over the limit");
    shape = reshaped_dims(context, std::move(*shape));
  } else {
    shape = input_sizes(context, 1);
    if (shape && shape->size() == 1 && context.shape(0)) shape = Dims{product(*context.shape(0))};
  }
  context.set_output(0, context.input(0).element, std::move(shape));
}

int64_t nonzero_product(Shape shape) {
  std::erase(shape, 0);
  return element_count(shape);
}

void run_reshape(KernelContext& context) {
  const Tensor& input = context.input(0);
  const Shape target = context.input(1).to_ints();
  const auto check = [&](bool holds) {
    require(holds, "cannot reshape ", input.shape(), " to ", target);
  };
  const bool allows_zero = context.attributes().get_int("allowzero", 0) != 0;
  Shape shape = target;
  for (int64_t axis = 0; axis < std::ssize(shape) && !allows_zero; ++axis) {
    if (shape[axis] != 0) continue;
    check(axis < input.rank());
    shape[axis] = input.shape()[axis];
  }
  const auto free = std::ranges::find(shape, -1);
  if (free != shape.end()) *free = 1;
  check(std::ranges::all_of(shape, [](int64_t size) { return size >= 0; }));
  if (free != shape.end()) {
    // ONNX forbids -1 beside a literal 0; PyTorch writes it, and ONNX Runtime skips the zeros.
    const bool has_zero = element_count(shape) == 0;
    const int64_t total = has_zero ? nonzero_product(input.shape()) : input.size();
    check((!has_zero || allows_zero) && total % nonzero_product(shape) == 0);
    *free = total / nonzero_product(shape);
  }
  check(element_count(shape) == input.size());
  context.set_output(0, input.reshaped(std::move(shape)));
}

int64_t flatten_axis(const Attributes& attributes, int64_t rank) {
  const int64_t axis = attributes.get_int("axis", 1);
  return axis == rank ? rank : normalize_axis(axis, rank);
}

void infer_flatten(ShapeContext& context) {
  const Dims* shape = context.shape(0);
  if (!shape) return context.set_output(0, context.input(0).element, context.unknown_dims(2));
  const auto cut = shape->begin() + flatten_axis(context.attributes(), std::ssize(*shape));
  context.set_output(0, context.input(0).element,
                     Dims{product(Dims(shape->begin(), cut)), product(Dims(cut, shape->end()))});
}

void run_flatten(KernelContext& context) {
  const Tensor& input = context.input(0);
  const std::span dims(input.shape());
  const int64_t cut = flatten_axis(context.attributes(), input.rank());
  context.set_output(
      0, input.reshaped({element_count(dims.first(cut)), element_count(dims.subspan(cut))}));
}

// ONNX Runtime lets Squeeze name an axis twice, and reads an empty list as no list.
template <class Sizes>
Sizes squeezed(const Sizes& shape, std::vector<int64_t> axes) {
  for (int64_t& axis : axes) axis = normalize_axis(axis, std::ssize(shape));
  Sizes result;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const bool goes = axes.empty() ? shape[axis] == 1 : std::ranges::count(axes, axis) > 0;
    const std::optional<int64_t> size = Dim(shape[axis]).constant();
    require(!goes || size.value_or(1) == 1, "cannot squeeze axis ", axis, ", whose size is ",
            size.value_or(1));
    if (!goes) result.push_back(shape[axis]);
  }
  return result;
}

void infer_squeeze(ShapeContext& context) {
  const Dims* shape = context.shape(0);
  const auto axes = context.has_input(1) ? context.constant_ints(1) : std::vector<int64_t>{};
  const auto may_be_one = [](const Dim& dim) {
    return dim != 1 && dim.lower_bound() <= 1 && dim.upper_bound() >= 1;
  };
  std::optional<Dims> result;
  if (shape && axes && (!axes->empty() || std::ranges::none_of(*shape, may_be_one))) {
    result = squeezed(*shape, *axes);
  } else if (shape && !shape->empty() && small_size(context, 1, 1) == 1) {
    result = context.unknown_dims(shape->size() - 1);
  }
  context.set_output(0, context.input(0).element, std::move(result));
}

void run_squeeze(KernelContext& context) {
  const Tensor& input = context.input(0);
  const auto axes = context.has_input(1) ? context.input(1).to_ints() : std::vector<int64_t>{};
  context.set_output(0, input.reshaped(squeezed(input.shape(), axes)));
}

template <class Sizes>
Sizes unsqueezed(Sizes shape, std::vector<int64_t> axes) {
  const size_t rank = shape.size() + axes.size();
  require(rank <= limits::kRank, "rank ", rank, " is over the limit of ", limits::kRank);
  axes = distinct_axes(std::move(axes), rank);
  std::ranges::sort(axes);
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return shape;
}

void infer_unsqueeze(ShapeContext& context) {
  const Dims* shape = context.shape(0);
  std::optional<Dims> result;
  if (const auto axes = context.constant_ints(1); shape && axes) {
    result = unsqueezed(*shape, *axes);
  } else if (const auto count = small_size(context, 1, limits::kRank); shape && count) {
    result = context.unknown_dims(shape->size() + *count);
  }
  context.set_output(0, context.input(0).element, std::move(result));
}

void run_unsqueeze(KernelContext& context) {
  const Tensor& input = context.input(0);
  context.set_output(0, input.reshaped(unsqueezed(input.shape(), context.input(1).to_ints())));
}

const OperatorFamily kFamily{
    {"Shape", infer_shape, run_shape, Role::kReadsShape, Precision::kAny},
    {"Size", infer_size, run_size, Role::kReadsShape, Precision::kAny},
    {"Reshape", infer_reshape, run_reshape, Role::kMovesValues, Precision::kAny},
    {"Flatten", infer_flatten, run_flatten, Role::kMovesValues, Precision::kAny},
    {"Squeeze", infer_squeeze, run_squeeze, Role::kMovesValues, Precision::kAny},
    {"Unsqueeze", infer_unsqueeze, run_unsqueeze, Role::kMovesValues, Precision::kAny},
};

}  // namespace
}  // namespace onnxquant
