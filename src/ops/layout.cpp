// Operators that reorder, repeat or blank the elements of one tensor.

#include <algorithm>

#include "core/element_copy.h"
#include "core/size_inputs.h"
#include "onnxquant/ops/operator.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

std::vector<int64_t> axis_order(const Attributes& attributes, size_t rank) {
  std::vector<int64_t> reversed = first_axes(rank);
  std::ranges::reverse(reversed);
  std::vector<int64_t> order = attributes.get_ints("perm", reversed);
  require(order.size() == rank, "perm ", order, " does not fit rank ", rank);
  return distinct_axes(std::move(order), rank);
}

void infer_transpose(ShapeContext& context) {
  const DataType element = context.input(0).element;
  const Dims* shape = context.shape(0);
  if (!shape) {
    const size_t rank = context.attributes().get_ints("perm").size();
    return context.set_output(0, element,
                              rank ? std::optional(context.unknown_dims(rank)) : std::nullopt);
  }
  Dims result;
  for (const int64_t axis : axis_order(context.attributes(), shape->size())) {
    result.push_back((*shape)[axis]);
  }
  context.set_output(0, element, std::move(result));
}

void run_transpose(KernelContext& context) {
  const Tensor& input = context.input(0);
  context.set_output(0, transpose(input, axis_order(context.attributes(), input.rank())));
}

void infer_expand(ShapeContext& context) {
  context.set_output(0, context.input(0).element,
                     context.broadcast(context.input(0).shape, input_sizes(context, 1)));
}

void run_expand(KernelContext& context) {
  const Tensor& input = context.input(0);
  context.set_output(
      0, broadcast_to(input, broadcast_shape(input.shape(), context.input(1).to_ints())));
}

void infer_tile(ShapeContext& context) {
  std::optional<Dims> shape = context.input(0).shape;
  const std::optional<Dims> repeats = input_sizes(context, 1);
  if (!shape && repeats) shape = context.unknown_dims(repeats->size());
  require(!repeats || repeats->size() == shape->size(), "repeats does not fit the rank");
  for (size_t axis = 0; shape && axis < shape->size(); ++axis) {
    (*shape)[axis] = repeats ? (*shape)[axis] * (*repeats)[axis] : context.data_dependent_dim();
  }
  context.set_output(0, context.input(0).element, std::move(shape));
}

void run_tile(KernelContext& context) {
  Tensor result = context.input(0);
  const std::vector<int64_t> repeats = context.input(1).to_ints();
  require(std::ssize(repeats) == result.rank(), "repeats ", repeats, " does not fit the shape ",
          result.shape());
  // The fewest repeats go first, so that no step is larger than an empty result.
  std::vector<int64_t> axes = first_axes(repeats.size());
  std::ranges::stable_sort(axes, {}, [&](int64_t axis) { return repeats[axis]; });
  for (const int64_t axis : axes) {
    Shape shape = result.shape();
    const auto [outer, length, inner] = split_at_axis(shape, axis);
    shape[axis] = element_count(Shape{length, repeats[axis]});
    result = copy_strided(result, {outer, repeats[axis], length * inner}, {length * inner, 0, 1})
                 .reshaped(std::move(shape));
  }
  context.set_output(0, result);
}

struct Blocks {
  explicit Blocks(const Attributes& attributes) : size(attributes.get_int("blocksize")) {
    const std::string mode = attributes.get_string("mode", "DCR");
    require(size > 0 && size < (1 << 30), "the block size ", size, " is out of range");
    require(mode == "DCR" || mode == "CRD", "the mode ", quote(mode), " is unknown");
    depth_first = mode == "DCR";
  }

  int64_t size;
  bool depth_first;
};

Dims image_dims(ShapeContext& context) {
  Dims shape = context.shape(0) ? *context.shape(0) : context.unknown_dims(4);
  require(shape.size() == 4, "the input does not have four dims");
  return shape;
}

void infer_depth_to_space(ShapeContext& context) {
  const int64_t block = Blocks(context.attributes()).size;
  const Dims x = image_dims(context);
  context.set_output(0, context.input(0).element,
                     Dims{x[0], floor_div(x[1], block * block), x[2] * block, x[3] * block});
}

void run_depth_to_space(KernelContext& context) {
  const auto [block, depth_first] = Blocks(context.attributes());
  const Tensor& input = context.input(0);
  const Shape& x = input.shape();
  require(x.size() == 4 && x[1] % (block * block) == 0, "the shape ", x,
          " does not divide into blocks of ", block);
  const int64_t depth = x[1] / (block * block);
  const Tensor moved =
      depth_first
          ? transpose(input.reshaped({x[0], block, block, depth, x[2], x[3]}), {0, 3, 4, 1, 5, 2})
          : transpose(input.reshaped({x[0], depth, block, block, x[2], x[3]}), {0, 1, 4, 2, 5, 3});
  context.set_output(0, moved.reshaped({x[0], depth, x[2] * block, x[3] * block}));
}

void infer_space_to_depth(ShapeContext& context) {
  const int64_t block = Blocks(context.attributes()).size;
  const Dims x = image_dims(context);
  context.set_output(
      0, context.input(0).element,
      Dims{x[0], x[1] * (block * block), floor_div(x[2], block), floor_div(x[3], block)});
}

void run_space_to_depth(KernelContext& context) {
  const auto [block, depth_first] = Blocks(context.attributes());
  const Tensor& input = context.input(0);
  const Shape& x = input.shape();
  require(x.size() == 4 && x[2] % block == 0 && x[3] % block == 0, "the shape ", x,
          " does not divide into blocks of ", block);
  const Tensor moved =
      transpose(input.reshaped({x[0], x[1], x[2] / block, block, x[3] / block, block}),
                depth_first ? Shape{0, 3, 5, 1, 2, 4} : Shape{0, 1, 3, 5, 2, 4});
  context.set_output(0, moved.reshaped({x[0], x[1] * block * block, x[2] / block, x[3] / block}));
}

void run_trilu(KernelContext& context) {
  const Tensor& input = context.input(0);
  require(input.rank() >= 2, "the shape ", input.shape(), " has fewer than two dims");
  if (input.size() == 0) return context.set_output(0, input);
  const int64_t rows = input.dim(-2);
  const int64_t columns = input.dim(-1);
  const bool upper = context.attributes().get_int("upper", 1) != 0;
  const int64_t diagonal =
      context.has_input(1) ? std::clamp(context.input(1).to_int(), -rows, columns) : 0;
  const auto keep_triangle = [&](std::span<const Tensor> sources) {
    Tensor result = sources[0].clone();
    const int64_t bytes = element_bytes(result);
    for (int64_t row = 0; row < input.size() / columns; ++row) {
      const int64_t edge = std::clamp<int64_t>(row % rows + diagonal + !upper, 0, columns);
      std::memset(result.mutable_bytes() + (row * columns + (upper ? 0 : edge)) * bytes, 0,
                  (upper ? edge : columns - edge) * bytes);
    }
    return result;
  };
  context.set_output(0, move_elements({&input, 1}, keep_triangle));
}

void run_reverse_sequence(KernelContext& context) {
  const Tensor& input = context.input(0);
  const int64_t batch_axis = context.attributes().get_int("batch_axis", 1);
  const int64_t time_axis = context.attributes().get_int("time_axis", 0);
  require((batch_axis == 0 && time_axis == 1) || (batch_axis == 1 && time_axis == 0),
          "batch_axis and time_axis must be 0 and 1, in either order");
  const std::vector<int64_t> lengths = context.input(1).to_ints();
  const int64_t steps = input.dim(time_axis);
  require(std::ssize(lengths) == input.dim(batch_axis), "there are ", lengths.size(),
          " lengths for a batch of ", input.dim(batch_axis));
  for (const int64_t length : lengths) {
    require(length >= 0 && length <= steps, "the length ", length, " is not within ", steps,
            " steps");
  }
  if (input.size() == 0) return context.set_output(0, input);
  const Shape strides = strides_of(input.shape());
  const auto reverse = [&](std::span<const Tensor> sources) {
    Tensor result = sources[0].clone();
    const int64_t bytes = element_bytes(result);
    for (int64_t batch = 0; batch < std::ssize(lengths); ++batch) {
      const auto offset = [&](int64_t step) {
        return (batch * strides[batch_axis] + step * strides[time_axis]) * bytes;
      };
      for (int64_t step = 0; step < lengths[batch]; ++step) {
        copy_bytes(result.mutable_bytes() + offset(step),
                   sources[0].bytes().data() + offset(lengths[batch] - 1 - step),
                   strides[1] * bytes);
      }
    }
    return result;
  };
  context.set_output(0, move_elements({&input, 1}, reverse));
}

const OperatorFamily kFamily{
    {"Transpose", infer_transpose, run_transpose, Role::kMovesValues, Precision::kAny},
    {"Expand", infer_expand, run_expand, Role::kMovesValues, Precision::kAny},
    {"Tile", infer_tile, run_tile, Role::kMovesValues, Precision::kAny},
    {"DepthToSpace", infer_depth_to_space, run_depth_to_space, Role::kMovesValues, Precision::kAny},
    {"SpaceToDepth", infer_space_to_depth, run_space_to_depth, Role::kMovesValues, Precision::kAny},
    {"Trilu", infer_like_input, run_trilu, Role::kFloatOnly, Precision::kAny},
    {"ReverseSequence", infer_like_input, run_reverse_sequence, Role::kMovesValues,
     Precision::kAny},
};

}  // namespace
}  // namespace onnxquant
