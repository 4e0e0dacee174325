// What the element-wise operators share.
#pragma once

#include <array>
#include <initializer_list>

#include "onnxquant/compute/vector.h"
#include "onnxquant/ops/operator.h"
#include "onnxquant/support/function_ref.h"

namespace onnxquant {

/// How many elements are worth a task of their own.
constexpr int64_t kElementsPerTask = 1 << 15;

/// Neighbouring elements of an output, along which each input either moves too or stands still.
struct BroadcastRun {
  int64_t index(size_t input, int64_t i) const { return starts[input] + i * steps[input]; }

  int64_t output;
  int64_t count;
  std::array<int64_t, 3> starts;
  std::array<int64_t, 3> steps;
};

/// Covers `shape` with runs, on the available threads. Takes up to three inputs.
void for_each_broadcast_run(const Shape& shape, std::initializer_list<const Tensor*> inputs,
                            FunctionRef<void(const BroadcastRun&)> body);

/// y = function(a, b), where y has the broadcast shape and may be one of the two.
template <class T, class Result = T, class Function>
void map_pairs(const Tensor& a, const Tensor& b, Tensor& y, const Function& function) {
  const T* left = a.data<T>();
  const T* right = b.data<T>();
  Result* results = y.mutable_data<Result>();
  for_each_broadcast_run(y.shape(), {&a, &b}, [&](const BroadcastRun& shared_run) {
    const BroadcastRun run = shared_run;
    for (int64_t i = 0; i < run.count; ++i) {
      results[run.output + i] =
          static_cast<Result>(function(left[run.index(0, i)], right[run.index(1, i)]));
    }
  });
}

/// The same for these functions. Only float32 can be clamped.
void combine_into(compute::Binary function, const Tensor& a, const Tensor& b, Tensor& y,
                  std::optional<compute::Clamp> clamp = {});

void require_same_type(const Tensor& a, const Tensor& b);
/// Output 0 for inputs 0 and 1, which must be of one type, in the memory of either if it can be.
Tensor make_pair_output(KernelContext& context, std::optional<DataType> type = {});

/// The first element type that is known among the inputs from `first` on.
DataType common_element(const ShapeContext& context, size_t first = 0);
/// Of all inputs.
std::optional<Dims> common_shape(ShapeContext& context);
/// Output 0 has those two.
void infer_broadcast(ShapeContext& context);

/// Makes output 0 like input 0, and calls body(x, y) on pieces of their float32 elements.
void map_floats(KernelContext& context, FunctionRef<void(std::span<const float>, float*)> body);

/// Output 0 is function(input 0), for any of `Types`.
template <class... Types, class Function>
void map_elements(KernelContext& context, const Function& function) {
  const Tensor& x = context.input(0);
  dispatch<Types...>(x.type(), [&]<class T>() {
    using Result = std::conditional_t<std::is_same_v<decltype(function(T{})), bool>, bool, T>;
    Tensor y = context.make_output_in_place(0, kDataTypeOf<Result>, x.shape());
    const T* values = x.data<T>();
    Result* results = y.mutable_data<Result>();
    for_each_broadcast_run(x.shape(), {}, [&](const BroadcastRun& run) {
      for (int64_t i = run.output, end = i + run.count; i < end; ++i) {
        results[i] = static_cast<Result>(function(values[i]));
      }
    });
  });
}

/// float32 goes through the vector loop, and float64 through `exact`.
void map_vectorized(KernelContext& context, compute::Unary function, double (*exact)(double));

}  // namespace onnxquant
