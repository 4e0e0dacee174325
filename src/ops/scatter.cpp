// Operators that write updates into a copy of a tensor.

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "core/element_copy.h"
#include "core/index_offsets.h"
#include "onnxquant/ops/operator.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

Tensor overwrite_runs(const Tensor& data, const Runs& runs, const Tensor& updates) {
  return move_elements(std::vector{data, updates}, [&](std::span<const Tensor> sources) {
    Tensor result = sources[0].clone();
    const int64_t bytes = element_bytes(result);
    const char* from = sources[1].bytes().data();
    for (const int64_t offset : runs.offsets) {
      copy_bytes(result.mutable_bytes() + offset * bytes, from, runs.length * bytes);
      from += runs.length * bytes;
    }
    return result;
  });
}

template <class T>
auto reducer(const std::string& reduction) -> T (*)(T, T) {
  // Integers wrap around.
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (reduction == "add") return [](T a, T b) { return T(Wide(a) + Wide(b)); };
  if (reduction == "mul") return [](T a, T b) { return T(Wide(a) * Wide(b)); };
  if (reduction == "max") return [](T a, T b) { return std::max(a, b); };
  if (reduction == "min") return [](T a, T b) { return std::min(a, b); };
  fail<UnsupportedError>("the reduction ", quote(reduction), " is not supported");
}

// The mean of each element and its updates. Integers round down.
template <class T>
void average_runs(std::span<T> data, const Runs& runs, const T* updates) {
  using Sum = std::conditional_t<std::is_integral_v<T>, __int128, double>;
  std::vector<Sum> sums(data.begin(), data.end());
  std::vector<int64_t> counts(data.size(), 1);
  for (const int64_t offset : runs.offsets) {
    for (int64_t i = offset; i < offset + runs.length; ++i) {
      sums[i] += *updates++;
      ++counts[i];
    }
  }
  for (size_t i = 0; i < data.size(); ++i) {
    const Sum mean = sums[i] / counts[i];
    data[i] = static_cast<T>(std::is_integral_v<T> && mean * counts[i] > sums[i] ? mean - 1 : mean);
  }
}

Tensor reduce_runs(const Tensor& data, const Runs& runs, const Tensor& updates,
                   const std::string& reduction) {
  DataType type = data.type();
  if (is_half(type)) type = DataType::kFloat;
  if (!is_floating(type) && type != DataType::kUint64) type = DataType::kInt64;
  Tensor result = data.cast(type).clone();
  const Tensor widened = updates.cast(type);
  dispatch<float, double, int64_t, uint64_t>(type, [&]<class T>() {
    const T* from = widened.data<T>();
    if (reduction == "mean") return average_runs(result.mutable_values<T>(), runs, from);
    const auto reduce = reducer<T>(reduction);
    for (const int64_t offset : runs.offsets) {
      T* to = result.mutable_data<T>() + offset;
      for (int64_t i = 0; i < runs.length; ++i) to[i] = reduce(to[i], *from++);
    }
  });
  return result.cast(data.type());
}

void scatter(KernelContext& context, const Runs& runs) {
  const Tensor& data = context.input(0);
  const Tensor& updates = context.input(2);
  require(updates.shape() == runs.shape, "the updates have the shape ", updates.shape(),
          ", but the indices call for ", runs.shape);
  if (updates.size() == 0) return context.set_output(0, data);
  const std::string reduction = context.attributes().get_string("reduction", "none");
  context.set_output(0, reduction == "none" ? overwrite_runs(data, runs, updates)
                                            : reduce_runs(data, runs, updates, reduction));
}

void run_scatter_elements(KernelContext& context) {
  scatter(context, element_runs(context.input(0).shape(), context.input(1),
                                context.attributes().get_int("axis", 0)));
}

void run_scatter_nd(KernelContext& context) {
  scatter(context, tuple_runs(context.input(0).shape(), context.input(1), 0));
}

void run_tensor_scatter(KernelContext& context) {
  const Tensor& cache = context.input(0);
  const Tensor& update = context.input(1);
  const int axis = normalize_axis(context.attributes().get_int("axis", -2), cache.rank());
  const bool is_circular = context.attributes().get_string("mode", "linear") == "circular";
  const auto [outer, length, inner] = split_at_axis(cache.shape(), axis);
  const int64_t steps = update.dim(axis);
  Runs runs{{}, inner, cache.shape()};
  runs.shape[axis] = steps;
  require(axis > 0 && update.shape() == runs.shape && steps <= length, "an update of shape ",
          update.shape(), " does not fit a cache of shape ", cache.shape(), " along axis ", axis);
  if (update.size() == 0) return context.set_output(0, cache);

  const int64_t batches = cache.dim(0);
  const Shape starts = context.has_input(2) ? context.input(2).to_ints() : Shape(batches, 0);
  require(std::ssize(starts) == batches, "there are ", starts.size(),
          " write indices for a batch of ", batches);
  for (int64_t row = 0; row < outer; ++row) {
    const int64_t start = starts[row / (outer / batches)];
    require(start >= 0 && (is_circular || start <= length - steps), "cannot write ", steps,
            " steps at ", start, " in a cache of ", length);
    for (int64_t step = 0; step < steps; ++step) {
      runs.offsets.push_back((row * length + (start % length + step) % length) * inner);
    }
  }
  context.set_output(0, overwrite_runs(cache, runs, update));
}

const OperatorFamily kFamily{
    {"ScatterElements", infer_like_input, run_scatter_elements, Role::kFloatOnly, Precision::kAny},
    {"ScatterND", infer_like_input, run_scatter_nd, Role::kFloatOnly, Precision::kAny},
    {"TensorScatter", infer_like_input, run_tensor_scatter, Role::kFloatOnly, Precision::kAny},
};

}  // namespace
}  // namespace onnxquant
