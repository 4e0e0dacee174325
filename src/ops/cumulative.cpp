// Running sums and products along an axis.
#include <algorithm>
#include <cmath>

#include "core/operands.h"
#include "onnxquant/ops/strides.h"

namespace onnxquant {
namespace {

template <class T, class Combine>
void accumulate(Tensor& values, int64_t axis, const Attributes& attributes, T start,
                Combine combine) {
  const AxisSplit split = split_at_axis(values.shape(), axis);
  if (values.size() == 0) return;
  const bool is_exclusive = attributes.get_int("exclusive", 0);
  const bool is_reversed = attributes.get_int("reverse", 0);
  std::vector<T> totals;
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    totals.assign(split.inner, start);
    for (int64_t step = 0; step < split.length; ++step) {
      const int64_t place = is_reversed ? split.length - 1 - step : step;
      T* row = values.mutable_data<T>() + (outer * split.length + place) * split.inner;
      for (int64_t i = 0; i < split.inner; ++i) {
        const T next = combine(totals[i], row[i]);
        row[i] = is_exclusive ? totals[i] : next;
        totals[i] = next;
      }
    }
  }
}

void run_cumulative(KernelContext& context) {
  const Tensor& input = context.input(0);
  const bool multiplies = context.node().op_type == "CumProd";
  Tensor values = (is_floating(input.type()) ? input : input.cast(DataType::kUint64)).clone();
  dispatch<float, double, uint64_t>(values.type(), [&]<class T>() {
    accumulate<T>(values, context.input(1).to_int(), context.attributes(), multiplies,
                  [&](T a, T b) { return multiplies ? a * b : a + b; });
  });
  context.set_output(0, values.cast(input.type()));
}

void run_log_cum_sum_exp(KernelContext& context) {
  Tensor values = context.input(0).cast(DataType::kDouble).clone();
  const auto log_add_exp = [](double a, double b) {
    const double gap = a == b ? 0 : std::abs(a - b);
    return std::max(a, b) + std::log1p(std::exp(-gap));
  };
  accumulate(values, context.attributes().get_int("axis", 0), {}, -HUGE_VAL, log_add_exp);
  context.set_output(0, values.cast(context.input(0).type()));
}

const OperatorFamily kFamily{
    {"CumSum", infer_like_input, run_cumulative},
    {"CumProd", infer_like_input, run_cumulative},
    {"LogCumSumExp", infer_like_input, run_log_cum_sum_exp},
};

}  // namespace
}  // namespace onnxquant
