#include "elementwise.h"

#include <algorithm>

#include "onnxquant/ops/strides.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/parallel.h"

namespace onnxquant {
namespace {

struct Axis {
  int64_t length;
  std::array<int64_t, 3> strides;
};

/// From the innermost outwards, with neighbours merged wherever every input allows it.
std::vector<Axis> merged_axes(const Shape& shape, std::initializer_list<const Tensor*> inputs) {
  std::vector<Shape> strides;
  for (const Tensor* input : inputs) strides.push_back(broadcast_strides(input->shape(), shape));
  std::vector<Axis> axes;
  for (size_t index = shape.size(); index-- > 0;) {
    if (shape[index] == 1) continue;
    Axis axis{shape[index], {}};
    bool merges = !axes.empty();
    for (size_t input = 0; input < strides.size(); ++input) {
      axis.strides[input] = strides[input][index];
      merges = merges && axis.strides[input] == axes.back().strides[input] * axes.back().length;
    }
    if (merges) {
      axes.back().length *= axis.length;
    } else {
      axes.push_back(axis);
    }
  }
  if (axes.empty()) axes.push_back({1, {}});
  return axes;
}

void visit_runs(const std::vector<Axis>& axes, int64_t begin, int64_t end,
                FunctionRef<void(const BroadcastRun&)> body) {
  BroadcastRun run{begin, 0, {}, axes[0].strides};
  Shape index(axes.size());
  const auto move = [&](size_t axis, int64_t distance) {
    index[axis] += distance;
    for (size_t input = 0; input < run.starts.size(); ++input) {
      run.starts[input] += distance * axes[axis].strides[input];
    }
  };
  for (size_t axis = 0; axis < axes.size(); begin /= axes[axis++].length) {
    move(axis, begin % axes[axis].length);
  }
  for (; run.output < end; run.output += run.count) {
    run.count = std::min(axes[0].length - index[0], end - run.output);
    body(run);
    move(0, run.count);
    for (size_t axis = 0; axis + 1 < axes.size() && index[axis] == axes[axis].length; ++axis) {
      move(axis, -index[axis]);
      move(axis + 1, 1);
    }
  }
}

}  // namespace

void for_each_broadcast_run(const Shape& shape, std::initializer_list<const Tensor*> inputs,
                            FunctionRef<void(const BroadcastRun&)> body) {
  const int64_t size = element_count(shape);
  if (size == 0) return;
  const std::vector<Axis> axes = merged_axes(shape, inputs);
  parallel_for(size, kElementsPerTask,
               [&](int64_t begin, int64_t end) { visit_runs(axes, begin, end, body); });
}

void require_same_type(const Tensor& a, const Tensor& b) {
  require(a.type() == b.type(), "the inputs are ", a.type(), " and ", b.type(),
          ", but must be of one type");
}

Tensor make_pair_output(KernelContext& context, std::optional<DataType> type) {
  const Tensor& a = context.input(0);
  const Tensor& b = context.input(1);
  require_same_type(a, b);
  return context.make_output_in_place(0, type.value_or(a.type()),
                                      broadcast_shape(a.shape(), b.shape()));
}

DataType common_element(const ShapeContext& context, size_t first) {
  for (size_t index = first; index < context.input_count(); ++index) {
    if (context.input(index).element != DataType::kUndefined) return context.input(index).element;
  }
  return DataType::kUndefined;
}

std::optional<Dims> common_shape(ShapeContext& context) {
  std::optional<Dims> shape = context.input(0).shape;
  for (size_t index = 1; index < context.input_count(); ++index) {
    shape = context.broadcast(shape, context.input(index).shape);
  }
  return shape;
}

void infer_broadcast(ShapeContext& context) {
  context.set_output(0, common_element(context), common_shape(context));
}

void map_floats(KernelContext& context, FunctionRef<void(std::span<const float>, float*)> body) {
  const std::span<const float> x = context.input(0).values<float>();
  Tensor y = context.make_output_in_place(0, DataType::kFloat, context.input(0).shape());
  parallel_for(y.size(), kElementsPerTask, [&](int64_t begin, int64_t end) {
    body(x.subspan(begin, end - begin), y.mutable_data<float>() + begin);
  });
}

void map_vectorized(KernelContext& context, compute::Unary function, double (*exact)(double)) {
  if (context.input(0).type() != DataType::kFloat) return map_elements<double>(context, exact);
  map_floats(context, [&](std::span<const float> x, float* y) { compute::apply(function, x, y); });
}

}  // namespace onnxquant
