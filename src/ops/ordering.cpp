// The operators that compare elements with each other: ArgMax, ArgMin, TopK and Unique.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "core/element_copy.h"
#include "core/operands.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/support/parallel.h"

namespace onnxquant {
namespace {

int64_t order_key(double value) {
  if (std::isnan(value)) return INT64_MAX;
  const auto bits = std::bit_cast<int64_t>(value);
  return bits < 0 ? -(bits & INT64_MAX) : bits;
}

/// Integers that compare as the elements do, with NaN above all, so one sort serves every type.
Tensor order_keys(const Tensor& input) {
  if (!is_floating(input.type()) && input.type() != DataType::kUint64) {
    return input.cast(DataType::kInt64);
  }
  Tensor keys = Tensor::uninitialized(DataType::kInt64, input.shape());
  dispatch<float, double, uint64_t>(input.type(), [&]<class T>() {
    std::ranges::transform(input.values<T>(), keys.mutable_data<int64_t>(), [](T value) {
      if constexpr (std::is_integral_v<T>) return static_cast<int64_t>(value) ^ INT64_MIN;
      return order_key(value);
    });
  });
  return keys;
}

/// XOR with this reverses the order of keys, or leaves it.
int64_t reversal(bool reverses) { return reverses ? -1 : 0; }

template <class Size>
std::vector<Size> arg_shape(std::vector<Size> shape, const Attributes& attributes) {
  const int axis = normalize_axis(attributes.get_int("axis", 0), shape.size());
  shape[axis] = 1;
  if (!attributes.get_int("keepdims", 1)) shape.erase(shape.begin() + axis);
  return shape;
}

void infer_arg_extreme(ShapeContext& context) {
  std::optional<Dims> shape = context.input(0).shape;
  if (shape) shape = arg_shape(*shape, context.attributes());
  context.set_output(0, DataType::kInt64, shape);
}

void run_arg_extreme(KernelContext& context) {
  const Attributes& attributes = context.attributes();
  const Tensor keys = order_keys(context.input(0));
  Tensor output = context.make_output(0, DataType::kInt64, arg_shape(keys.shape(), attributes));
  if (output.size() == 0) return;
  const auto [outer, length, inner] = split_at_axis(keys.shape(), attributes.get_int("axis", 0));
  require(length > 0, "the axis is empty");
  const int64_t flip = reversal(context.node().op_type == "ArgMin");
  const bool takes_last = attributes.get_int("select_last_index", 0);
  parallel_for(output.size(), items_per_task(length), [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const int64_t* source = keys.data<int64_t>() + line / inner * length * inner + line % inner;
      int64_t best = 0, best_key = *source ^ flip;
      for (int64_t i = 1; i < length; ++i) {
        const int64_t key = source[i * inner] ^ flip;
        if (key < best_key || (key == best_key && !takes_last)) continue;
        best = i;
        best_key = key;
      }
      output.mutable_data<int64_t>()[line] = best;
    }
  });
}

void infer_top_k(ShapeContext& context) {
  std::optional<Dims> shape = context.input(0).shape;
  if (shape) {
    Dim& dim = (*shape)[normalize_axis(context.attributes().get_int("axis", -1), shape->size())];
    const auto k = context.contents(1);
    dim = k && k->size() == 1 ? k->front() : context.data_dependent_dim(dim);
  }
  context.set_output(0, context.input(0).element, shape);
  context.set_output(1, DataType::kInt64, shape);
}

void run_top_k(KernelContext& context) {
  const Tensor& input = context.input(0);
  const int axis = normalize_axis(context.attributes().get_int("axis", -1), input.rank());
  const auto [outer, length, inner] = split_at_axis(input.shape(), axis);
  const int64_t k = context.input(1).to_int();
  require(k >= 0 && k <= length, "k is ", k, ", but the axis has ", length, " elements");
  Shape shape = input.shape();
  shape[axis] = k;
  const Tensor keys = order_keys(input);
  Tensor values = context.make_output(0, input.type(), shape);
  Tensor indices = context.make_output(1, DataType::kInt64, shape);
  if (values.size() == 0) return;
  const int64_t flip = reversal(context.attributes().get_int("largest", 1));
  const int64_t width = element_bytes(input);
  require(width > 0, "cannot order elements of type ", input.type());
  parallel_for(outer * inner, items_per_task(length), [&](int64_t begin, int64_t end) {
    std::vector<std::pair<int64_t, int64_t>> ranked(length);
    for (int64_t line = begin; line < end; ++line) {
      const int64_t from = line / inner * length * inner + line % inner;
      const int64_t to = line / inner * k * inner + line % inner;
      const int64_t* source = keys.data<int64_t>() + from;
      for (int64_t i = 0; i < length; ++i) ranked[i] = {source[i * inner] ^ flip, i};
      std::partial_sort(ranked.begin(), ranked.begin() + k, ranked.end());
      for (int64_t i = 0; i < k; ++i) {
        indices.mutable_data<int64_t>()[to + i * inner] = ranked[i].second;
        copy_bytes(values.mutable_bytes() + (to + i * inner) * width,
                   input.bytes().data() + (from + ranked[i].second * inner) * width, width);
      }
    }
  });
}

void infer_unique(ShapeContext& context) {
  std::optional<Dims> shape = context.input(0).shape;
  const bool has_axis = context.attributes().has("axis");
  if (!has_axis) shape = Dims{shape ? product(*shape) : context.unknown_dim()};
  const int axis =
      shape ? normalize_axis(context.attributes().get_int("axis", 0), shape->size()) : 0;
  const Dim length = shape ? (*shape)[axis] : context.unknown_dim();
  const Dim count = context.data_dependent_dim(length);
  if (shape) (*shape)[axis] = count;
  context.set_output(0, context.input(0).element, shape);
  context.set_output(1, DataType::kInt64, Dims{count});
  context.set_output(2, DataType::kInt64, Dims{length});
  context.set_output(3, DataType::kInt64, Dims{count});
}

/// The indices of equal slices along the axis, grouped, in the order of the slices' values.
std::vector<std::vector<int64_t>> group_equal_slices(const Tensor& input, int axis) {
  const auto [outer, length, inner] = split_at_axis(input.shape(), axis);
  const Tensor keys = transpose(order_keys(input).reshaped({outer, length, inner}), {1, 0, 2});
  const auto is_less = [&, size = outer * inner](int64_t a, int64_t b) {
    const auto all = keys.values<int64_t>();
    return std::ranges::lexicographical_compare(all.subspan(a * size, size),
                                                all.subspan(b * size, size));
  };
  Tensor indices = Tensor::uninitialized(DataType::kInt64, {length});
  const auto order = indices.mutable_values<int64_t>();
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, is_less);
  std::vector<std::vector<int64_t>> groups;
  for (const int64_t index : order) {
    if (groups.empty() || is_less(groups.back()[0], index)) groups.emplace_back();
    groups.back().push_back(index);
  }
  return groups;
}

void run_unique(KernelContext& context) {
  Tensor input = context.input(0);
  if (!context.attributes().has("axis")) input = input.reshaped({input.size()});
  const int axis = normalize_axis(context.attributes().get_int("axis", 0), input.rank());
  auto groups = group_equal_slices(input, axis);
  if (!context.attributes().get_int("sorted", 1)) std::ranges::sort(groups);
  std::vector<int64_t> firsts, counts, inverse(input.dim(axis));
  std::vector<Tensor> slices{slice_axis(input, axis, 0, 0)};
  for (const std::vector<int64_t>& group : groups) {
    for (const int64_t index : group) inverse[index] = firsts.size();
    firsts.push_back(group[0]);
    counts.push_back(group.size());
    slices.push_back(slice_axis(input, axis, group[0], group[0] + 1));
  }
  context.set_output(0, concatenate(slices, axis));
  context.set_output(1, Tensor::vector(firsts));
  context.set_output(2, Tensor::vector(inverse));
  context.set_output(3, Tensor::vector(counts));
}

const OperatorFamily kFamily{
    {"ArgMax", infer_arg_extreme, run_arg_extreme, Role::kSelects},
    {"ArgMin", infer_arg_extreme, run_arg_extreme, Role::kSelects},
    {"TopK", infer_top_k, run_top_k, Role::kSelects},
    {"Unique", infer_unique, run_unique, Role::kSelects},
};

}  // namespace
}  // namespace onnxquant
