// Operators that make a tensor from a few numbers.

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/element_copy.h"
#include "core/size_inputs.h"
#include "onnxquant/ops/operator.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

Tensor fill_value(const Attributes& attributes) {
  return attributes.has("value") ? attributes.get_tensor("value").reshaped({})
                                 : Tensor::scalar(0.0F);
}

void infer_constant_of_shape(ShapeContext& context) {
  const Tensor value = fill_value(context.attributes());
  Type type{value.type(), input_sizes(context, 0)};
  const std::optional<int64_t> size = type.shape ? product(*type.shape).constant() : std::nullopt;
  if (const auto contents = constant_contents(value); contents && size && *size <= kMostContents) {
    type.contents = Dims(std::max<int64_t>(*size, 0), contents->front());
  }
  context.set_output(0, std::move(type));
}

void run_constant_of_shape(KernelContext& context) {
  context.set_output(0, broadcast_to(fill_value(context.attributes()), context.input(0).to_ints()));
}

// A scalar input of Range that is a whole number, be it a float cast from a size.
std::optional<Dim> whole_number(const ShapeContext& context, size_t index) {
  constexpr double kLargestExactFloat = 1 << 24;
  std::optional<Dims> contents = context.contents(index);
  const DataType element = context.input(index).element;
  if (element == DataType::kFloat || element == DataType::kDouble) {
    const Node* cast = context.node().input(index)->producer();
    if (const Tensor* constant = context.constant(index)) {
      const double value = constant->to_double();
      if (std::abs(value) < kLargestExactFloat && value == std::floor(value)) {
        return static_cast<int64_t>(value);
      }
    } else if (cast && cast->is("Cast") && cast->input(0)) {
      contents = cast->input(0)->type.contents;
      if (contents && contents->size() == 1 && contents->front().constant() &&
          std::abs(static_cast<double>(*contents->front().constant())) >= kLargestExactFloat) {
        return std::nullopt;
      }
    }
  }
  return contents && contents->size() == 1 ? std::optional(contents->front()) : std::nullopt;
}

void infer_range(ShapeContext& context) {
  const std::optional<Dim> start = whole_number(context, 0);
  const std::optional<Dim> limit = whole_number(context, 1);
  const std::optional<Dim> delta = whole_number(context, 2);
  Type type{context.input(0).element};
  if (!start || !limit || !delta) {
    return context.set_output(0, type.element, Dims{context.data_dependent_dim()});
  }
  const Dim count = max(ceil_div(*limit - *start, *delta), 0);
  type.shape = Dims{count};
  if (count.constant() && *count.constant() <= kMostContents) {
    type.contents.emplace();
    for (int64_t i = 0; i < *count.constant(); ++i) type.contents->push_back(*start + *delta * i);
  }
  context.set_output(0, std::move(type));
}

Tensor integer_range(int64_t start, int64_t limit, int64_t delta) {
  // Unsigned, so that the distance between any two int64 values fits.
  const auto from = static_cast<uint64_t>(start);
  const auto to = static_cast<uint64_t>(limit);
  const auto step = static_cast<uint64_t>(delta);
  uint64_t count = 0;
  if (delta > 0 && start < limit) count = (to - from - 1) / step + 1;
  if (delta < 0 && start > limit) count = (from - to - 1) / -step + 1;
  require(count <= kNoUpperBound, "the range is too long");
  Tensor result = Tensor::uninitialized(DataType::kInt64, {static_cast<int64_t>(count)});
  int64_t* values = result.mutable_data<int64_t>();
  for (uint64_t i = 0; i < count; ++i) values[i] = static_cast<int64_t>(from + i * step);
  return result;
}

void run_range(KernelContext& context) {
  const Tensor& start = context.input(0);
  const Tensor& limit = context.input(1);
  const Tensor& delta = context.input(2);
  require(delta.to_double() != 0, "delta is 0");
  if (!is_floating(start.type())) {
    return context.set_output(
        0, integer_range(start.to_int(), limit.to_int(), delta.to_int()).cast(start.type()));
  }
  dispatch<float, double>(start.type(), [&]<class T>() {
    const auto step = static_cast<T>(delta.to_double());
    auto value = static_cast<T>(start.to_double());
    const double count = std::ceil((limit.to_double() - start.to_double()) / delta.to_double());
    require(count < 0x1p62, "the range has no end");
    Tensor result =
        context.make_output(0, start.type(), {static_cast<int64_t>(std::max(count, 0.0))});
    // Adding up, as the operator's function body and ONNX Runtime do.
    for (T& element : result.mutable_values<T>()) element = std::exchange(value, value + step);
  });
}

DataType eye_type(const Attributes& attributes, DataType input) {
  return static_cast<DataType>(attributes.get_int("dtype", static_cast<int64_t>(input)));
}

void infer_eye_like(ShapeContext& context) {
  context.set_output(0, eye_type(context.attributes(), context.input(0).element),
                     context.input(0).shape);
}

void run_eye_like(KernelContext& context) {
  const Tensor& input = context.input(0);
  require(input.rank() == 2, "the input has the shape ", input.shape(), ", not two dims");
  const int64_t columns = input.dim(1);
  const int64_t offset = context.attributes().get_int("k", 0);
  Tensor eye = Tensor::zeros(DataType::kUint8, input.shape());
  for (int64_t row = 0; row < input.dim(0) && columns > 0; ++row) {
    if (offset >= -row && offset < columns - row)
      eye.mutable_bytes()[row * columns + row + offset] = 1;
  }
  context.set_output(0, eye.cast(eye_type(context.attributes(), input.type())));
}

int one_hot_axis(const Attributes& attributes, size_t index_rank) {
  return normalize_axis(attributes.get_int("axis", -1), static_cast<int64_t>(index_rank) + 1);
}

void infer_one_hot(ShapeContext& context) {
  std::optional<Dims> shape = context.input(0).shape;
  if (shape) {
    const Tensor* constant = context.constant(1);
    const std::optional<Dims> depth = constant ? Dims{constant->to_int()} : input_sizes(context, 1);
    shape->insert(shape->begin() + one_hot_axis(context.attributes(), shape->size()),
                  depth && depth->size() == 1 ? depth->front() : context.data_dependent_dim());
  }
  context.set_output(0, context.input(2).element, std::move(shape));
}

void run_one_hot(KernelContext& context) {
  const std::vector<int64_t> indices = context.input(0).to_ints();
  const int64_t depth = context.input(1).to_int();
  require(context.input(2).size() == 2, "values has the shape ", context.input(2).shape(),
          ", not two elements");
  Shape shape = context.input(0).shape();
  const int axis = one_hot_axis(context.attributes(), shape.size());
  shape.insert(shape.begin() + axis, depth);
  const auto fill = [&](std::span<const Tensor> values) {
    Tensor result = copy_strided(values[0], shape, Shape(shape.size(), 0));
    const int64_t bytes = element_bytes(result);
    const int64_t inner = split_at_axis(shape, axis).inner;
    for (int64_t i = 0; i < std::ssize(indices); ++i) {
      if (indices[i] < -depth || indices[i] >= depth) continue;
      const int64_t hot = indices[i] < 0 ? indices[i] + depth : indices[i];
      copy_bytes(result.mutable_bytes() + ((i / inner * depth + hot) * inner + i % inner) * bytes,
                 values[0].bytes().data() + bytes, bytes);
    }
    return result;
  };
  context.set_output(0, move_elements({&context.input(2), 1}, fill));
}

const OperatorFamily kFamily{
    {"ConstantOfShape", infer_constant_of_shape, run_constant_of_shape, Role::kFloatOnly,
     Precision::kAny},
    {"Range", infer_range, run_range},
    {"EyeLike", infer_eye_like, run_eye_like, Role::kReadsShape, Precision::kAny},
    {"OneHot", infer_one_hot, run_one_hot, Role::kFloatOnly, Precision::kAny},
};

}  // namespace
}  // namespace onnxquant
