// The Reduce operators.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

#include "core/operands.h"
#include "onnxquant/compute/vector.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/support/parallel.h"

namespace onnxquant {
namespace {

enum class Reduction { kSum, kMean, kProd, kMin, kMax, kL1, kL2, kSumSquare, kLogSum, kLogSumExp };

std::vector<bool> reduced_axes(const std::vector<int64_t>& axes, size_t rank,
                               const Attributes& attributes) {
  std::vector<bool> reduced(rank, axes.empty() && !attributes.get_int("noop_with_empty_axes", 0));
  for (const int64_t axis : axes) reduced[normalize_axis(axis, rank)] = true;
  return reduced;
}

template <class Size>
std::vector<Size> reduced_shape(const std::vector<Size>& shape, const std::vector<bool>& reduced,
                                const Attributes& attributes) {
  const bool keeps_dims = attributes.get_int("keepdims", 1);
  std::vector<Size> result;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!reduced[axis] || keeps_dims) result.push_back(reduced[axis] ? Size(1) : shape[axis]);
  }
  return result;
}

void infer_reduction(ShapeContext& context) {
  const Attributes& attributes = context.attributes();
  const auto axes = context.has_input(1) ? context.constant_ints(1) : attributes.get_ints("axes");
  const Dims* shape = context.shape(0);
  const bool keeps_dims = attributes.get_int("keepdims", 1);
  Type result{context.input(0).element};
  if (shape && axes) {
    result.shape =
        reduced_shape(*shape, reduced_axes(*axes, shape->size(), attributes), attributes);
  } else if (shape && keeps_dims) {
    result.shape.emplace();
    for (const Dim& dim : *shape) result.shape->push_back(context.data_dependent_dim(max(dim, 1)));
  } else if (axes && axes->empty() && !keeps_dims &&
             !attributes.get_int("noop_with_empty_axes", 0)) {
    result.shape.emplace();
  }
  context.set_output(0, std::move(result));
}

/// Views the input as [outer, length, inner], where only `length` is reduced. That takes a copy
/// only if a kept axis lies between reduced ones.
Tensor gather_reduced_axes(const Tensor& input, const std::vector<bool>& reduced) {
  Shape split{1, 1, 1};
  std::vector<int64_t> order, last;
  bool is_scattered = false;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const int64_t dim = input.dim(axis);
    (reduced[axis] ? last : order).push_back(axis);
    is_scattered |= reduced[axis] && dim != 1 && split[2] != 1;
    split[reduced[axis] ? 1 : split[1] == 1 ? 0 : 2] *= dim;
  }
  if (!is_scattered) return input.reshaped(split);
  order.insert(order.end(), last.begin(), last.end());
  return transpose(input, order).reshaped({split[0] * split[2], split[1], 1});
}

/// Sums and products are taken in this type: more exact for floats, and wrapping for integers.
template <class T>
using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

template <class T, class Total, class Map, class Combine>
Total fold_row(const T* row, int64_t length, Total start, Map map, Combine combine) {
  constexpr int kLanes = 8;
  std::array<Total, kLanes> lanes;
  lanes.fill(start);
  int64_t i = 0;
  for (; i + kLanes <= length; i += kLanes) {
#pragma GCC unroll 8
    for (int lane = 0; lane < kLanes; ++lane)
      lanes[lane] = combine(lanes[lane], map(row[i + lane]));
  }
  for (; i < length; ++i) start = combine(start, map(row[i]));
  for (const Total lane : lanes) start = combine(start, lane);
  return start;
}

/// Folds the middle axis of an [outer, length, inner] tensor.
template <class T, class Total, class Map, class Combine>
Tensor fold(const Tensor& input, Total start, Map map, Combine combine) {
  const int64_t length = input.dim(1), inner = input.dim(2);
  Tensor result = Tensor::uninitialized(kDataTypeOf<Total>, {input.dim(0), inner});
  const int64_t grain = std::max(items_per_task(length), std::min<int64_t>(inner, 256));
  parallel_for(result.size(), grain, [&](int64_t begin, int64_t end) {
    while (begin < end) {
      const int64_t count = std::min(end - begin, inner - begin % inner);
      const T* source =
          input.data<T>() + (length ? begin / inner * length * inner + begin % inner : 0);
      Total* __restrict totals = result.mutable_data<Total>() + begin;
      begin += count;
      if (inner == 1) {
        *totals = fold_row(source, length, start, map, combine);
        continue;
      }
      std::fill_n(totals, count, start);
      for (int64_t step = 0; step < length; ++step) {
        const T* __restrict row = source + step * inner;
        for (int64_t i = 0; i < count; ++i) totals[i] = combine(totals[i], map(row[i]));
      }
    }
  });
  return result;
}

template <class T>
T extreme(bool is_highest) {
  using Limits = std::numeric_limits<T>;
  if constexpr (Limits::has_infinity) return is_highest ? Limits::infinity() : -Limits::infinity();
  return is_highest ? Limits::max() : Limits::lowest();
}

template <class T>
Tensor fold_as(const Tensor& input, Reduction reduction) {
  using W = Wide<T>;
  const auto same = [](T x) { return x; };
  const auto widen = [](T x) { return static_cast<W>(x); };
  const auto add = [](W a, W b) { return a + b; };
  switch (reduction) {
    case Reduction::kMin:
      return fold<T>(input, extreme<T>(true), same, [](T a, T b) { return b < a ? b : a; });
    case Reduction::kMax:
      return fold<T>(input, extreme<T>(false), same, [](T a, T b) { return b > a ? b : a; });
    case Reduction::kProd:
      return fold<T>(input, W{1}, widen, [](W a, W b) { return a * b; });
    case Reduction::kL1:
      return fold<T>(input, W{0}, [&](T x) { return x > 0 ? widen(x) : -widen(x); }, add);
    case Reduction::kL2:
    case Reduction::kSumSquare:
      return fold<T>(input, W{0}, [&](T x) { return widen(x) * widen(x); }, add);
    default:
      return fold<T>(input, W{0}, widen, add);
  }
}

Tensor log_sum_exp(const Tensor& input) {
  const int64_t length = input.dim(1), inner = input.dim(2);
  const Tensor values = input.cast(DataType::kDouble);
  Tensor result = fold_as<double>(values, Reduction::kMax);
  for (int64_t i = 0; i < result.size(); ++i) {
    double& peak = result.mutable_data<double>()[i];
    if (std::isinf(peak)) continue;
    const double* source = values.data<double>() + i / inner * length * inner + i % inner;
    double sum = 0;
    for (int64_t step = 0; step < length; ++step) sum += std::exp(source[step * inner] - peak);
    peak += std::log(sum);
  }
  return result;
}

Tensor sum_float_rows(const Tensor& input) {
  const int64_t length = input.dim(1);
  Tensor result = Tensor::uninitialized(DataType::kDouble, {input.dim(0)});
  parallel_for(result.size(), items_per_task(length), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      result.mutable_data<double>()[row] =
          compute::sum(input.values<float>().subspan(row * length, length));
    }
  });
  return result;
}

/// The least of no values is the largest that the type holds, and the other way round.
Tensor extremes_of_nothing(DataType type, const Shape& shape, Reduction reduction) {
  Tensor result = Tensor::uninitialized(type, shape);
  dispatch<float, double, bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t,
           uint64_t>(type, [&]<class T>() {
    std::ranges::fill(result.mutable_values<T>(), extreme<T>(reduction == Reduction::kMin));
  });
  return result;
}

/// The result is of any type that holds it.
Tensor reduce_middle_axis(const Tensor& input, Reduction reduction) {
  const int64_t length = input.dim(1);
  if (reduction == Reduction::kLogSumExp) return log_sum_exp(input);
  if (length == 0 && (reduction == Reduction::kMin || reduction == Reduction::kMax)) {
    return extremes_of_nothing(input.type(), {input.dim(0), input.dim(2)}, reduction);
  }
  const bool is_fractional = reduction == Reduction::kMean || reduction == Reduction::kL2 ||
                             reduction == Reduction::kLogSum;
  DataType type = input.type();
  if (!is_floating(type) && is_fractional) type = DataType::kDouble;
  if (!is_floating(type) && type != DataType::kUint64) type = DataType::kInt64;
  Tensor result;
  const bool adds = reduction == Reduction::kSum || reduction == Reduction::kMean;
  if (adds && type == DataType::kFloat && input.dim(2) == 1) {
    result = sum_float_rows(input);
  } else {
    dispatch<float, double, int64_t, uint64_t>(
        type, [&]<class T>() { result = fold_as<T>(input.cast(type), reduction); });
  }
  if (!is_fractional) return result;
  for (double& total : result.mutable_values<double>()) {
    total = reduction == Reduction::kMean ? total / std::max<int64_t>(length, 1)
            : reduction == Reduction::kL2 ? std::sqrt(total)
                                          : std::log(total);
  }
  return result;
}

void run_reduction(KernelContext& context, Reduction reduction) {
  const Attributes& attributes = context.attributes();
  const Tensor& input = context.input(0);
  const auto axes = context.has_input(1) ? context.input(1).to_ints() : attributes.get_ints("axes");
  const std::vector<bool> reduced = reduced_axes(axes, input.rank(), attributes);
  const Tensor result = reduce_middle_axis(gather_reduced_axes(input, reduced), reduction);
  context.set_output(
      0, result.cast(input.type()).reshaped(reduced_shape(input.shape(), reduced, attributes)));
}

template <Reduction kReduction>
Operator reduction(std::string_view op_type, Role role = Role::kFloatOnly) {
  return {op_type, infer_reduction,
          [](KernelContext& context) { run_reduction(context, kReduction); }, role};
}

const OperatorFamily kFamily{
    reduction<Reduction::kSum>("ReduceSum"),
    reduction<Reduction::kMean>("ReduceMean"),
    reduction<Reduction::kProd>("ReduceProd"),
    reduction<Reduction::kMin>("ReduceMin", Role::kMovesValues),
    reduction<Reduction::kMax>("ReduceMax", Role::kMovesValues),
    reduction<Reduction::kL1>("ReduceL1"),
    reduction<Reduction::kL2>("ReduceL2"),
    reduction<Reduction::kSumSquare>("ReduceSumSquare"),
    reduction<Reduction::kLogSum>("ReduceLogSum"),
    reduction<Reduction::kLogSumExp>("ReduceLogSumExp"),
};

}  // namespace
}  // namespace onnxquant
