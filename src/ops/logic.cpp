// Comparisons, logic, operations on bits, and Where.
#include <functional>

#include "core/element_copy.h"
#include "core/elementwise.h"
#include "core/numbers.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

template <class Comparison>
void compare(const Tensor& a, const Tensor& b, Tensor& y) {
  dispatch_integers_and<float, double, bool>(
      a.type(), [&]<class T>() { map_pairs<T, bool>(a, b, y, Comparison()); });
}

/// Greater is Less with its inputs swapped.
template <class Comparison, bool kSwap = false>
void run_comparison(KernelContext& context) {
  Tensor y = make_pair_output(context, DataType::kBool);
  compare<Comparison>(context.input(kSwap ? 1 : 0), context.input(kSwap ? 0 : 1), y);
}

void run_equal(KernelContext& context) {
  const Tensor& a = context.input(0);
  const Tensor& b = context.input(1);
  if (a.type() != DataType::kString) return run_comparison<std::equal_to<>>(context);
  Tensor y = make_pair_output(context, DataType::kBool);
  for_each_broadcast_run(y.shape(), {&a, &b}, [&](const BroadcastRun& run) {
    for (int64_t i = 0; i < run.count; ++i) {
      y.mutable_data<bool>()[run.output + i] =
          a.strings()[run.index(0, i)] == b.strings()[run.index(1, i)];
    }
  });
}

void infer_predicate(ShapeContext& context) {
  context.set_output(0, DataType::kBool, common_shape(context));
}

template <class Operation>
void run_logic(KernelContext& context) {
  Tensor y = make_pair_output(context);
  map_pairs<bool>(context.input(0), context.input(1), y, Operation());
}

void run_not(KernelContext& context) { map_elements<bool>(context, std::logical_not()); }

template <class Operation>
void run_bitwise(KernelContext& context) {
  Tensor y = make_pair_output(context);
  dispatch_integers_and<>(y.type(), [&]<class T>() {
    map_pairs<T>(context.input(0), context.input(1), y, Operation());
  });
}

void run_bitwise_not(KernelContext& context) {
  dispatch_integers_and<>(context.input(0).type(),
                          [&]<class T>() { map_elements<T>(context, std::bit_not()); });
}

/// A distance outside the type's width shifts every bit out.
template <class T>
T shifted(T value, T distance, bool leftwards) {
  if (wrapping(distance) >= 8 * sizeof(T)) return !leftwards && value < T{} ? ~T{} : T{};
  return static_cast<T>(leftwards ? wrapping(value) << distance : value >> distance);
}

void run_bit_shift(KernelContext& context) {
  const std::string direction = context.attributes().get_string("direction", "");
  const bool leftwards = direction == "LEFT";
  require(leftwards || direction == "RIGHT", "direction is ", quote(direction),
          ", but must be LEFT or RIGHT");
  Tensor y = make_pair_output(context);
  dispatch_integers_and<>(y.type(), [&]<class T>() {
    map_pairs<T>(context.input(0), context.input(1), y,
                 [&](T value, T distance) { return shifted(value, distance, leftwards); });
  });
}

template <size_t kBytes>
void choose(const Tensor& condition, const Tensor& a, const Tensor& b, Tensor& y) {
  using Element = std::array<char, kBytes>;
  const bool* conditions = condition.data<bool>();
  const auto* if_true = reinterpret_cast<const Element*>(a.bytes().data());
  const auto* if_false = reinterpret_cast<const Element*>(b.bytes().data());
  auto* results = reinterpret_cast<Element*>(y.mutable_bytes());
  for_each_broadcast_run(y.shape(), {&condition, &a, &b}, [=](const BroadcastRun& shared_run) {
    const BroadcastRun run = shared_run;
    for (int64_t i = 0; i < run.count; ++i) {
      results[run.output + i] =
          conditions[run.index(0, i)] ? if_true[run.index(1, i)] : if_false[run.index(2, i)];
    }
  });
}

void run_where(KernelContext& context) {
  const Tensor& condition = context.input(0);
  const std::array choices = {context.input(1), context.input(2)};
  const Shape shape =
      broadcast_shape(condition.shape(), broadcast_shape(choices[0].shape(), choices[1].shape()));
  const auto pick = [&](std::span<const Tensor> sources) {
    Tensor y = Tensor::uninitialized(sources[0].type(), shape);
    const int64_t bytes = element_bytes(y);
    const auto run = bytes == 1   ? choose<1>
                     : bytes == 2 ? choose<2>
                     : bytes == 4 ? choose<4>
                     : bytes == 8 ? choose<8>
                                  : choose<16>;
    run(condition, sources[0], sources[1], y);
    return y;
  };
  context.set_output(0, move_elements(choices, pick));
}

void infer_where(ShapeContext& context) {
  context.set_output(0, common_element(context, 1), common_shape(context));
}

const OperatorFamily kLogic = {
    {"Equal", infer_predicate, run_equal},
    {"Less", infer_predicate, run_comparison<std::less<>>},
    {"LessOrEqual", infer_predicate, run_comparison<std::less_equal<>>},
    {"Greater", infer_predicate, run_comparison<std::less<>, true>},
    {"GreaterOrEqual", infer_predicate, run_comparison<std::less_equal<>, true>},
    {"And", infer_predicate, run_logic<std::logical_and<>>},
    {"Or", infer_predicate, run_logic<std::logical_or<>>},
    {"Xor", infer_predicate, run_logic<std::not_equal_to<>>},
    {"Not", infer_predicate, run_not},
    {"BitwiseAnd", infer_broadcast, run_bitwise<std::bit_and<>>},
    {"BitwiseOr", infer_broadcast, run_bitwise<std::bit_or<>>},
    {"BitwiseXor", infer_broadcast, run_bitwise<std::bit_xor<>>},
    {"BitwiseNot", infer_like_input, run_bitwise_not},
    {"BitShift", infer_broadcast, run_bit_shift},
    {"Where", infer_where, run_where, Role::kFloatOnly, Precision::kAny},
};

}  // namespace
}  // namespace onnxquant
