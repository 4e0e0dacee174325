// Softmax, LogSoftmax and Hardmax.
#include <algorithm>
#include <cmath>

#include "core/float_rows.h"
#include "onnxquant/compute/vector.h"
#include "onnxquant/ops/operator.h"

namespace onnxquant {
namespace {

constexpr auto kLogSoftmax = [](int64_t /*row*/, std::span<const float> x, float* y) {
  const std::span<const float> results(y, x.size());
  const int64_t largest = std::ranges::max_element(x) - x.begin();
  const float peak = x[largest];
  compute::rescale(x, peak, 1, 0, y);
  compute::apply(compute::Unary::kExp, results, y);
  // Adding the peak's own 1 to the others would round away a small loss.
  y[largest] -= 1;
  compute::rescale(x, peak, 1, -std::log1p(compute::sum(results)), y);
};

constexpr auto kHardmax = [](int64_t /*row*/, std::span<const float> x, float* y) {
  std::fill_n(y, x.size(), 0.0F);
  y[std::ranges::max_element(x) - x.begin()] = 1;
};

constexpr auto kSoftmax = [](int64_t /*row*/, std::span<const float> x, float* y) {
  compute::softmax(x, y);
};

template <auto kRowFunction>
void run_along_axis(KernelContext& context) {
  context.set_output(
      0, map_along(context.input(0), {context.attributes().get_int("axis", -1)}, kRowFunction));
}

const OperatorFamily kSoftmaxes = {
    {"Softmax", infer_like_input, run_along_axis<kSoftmax>},
    {"LogSoftmax", infer_like_input, run_along_axis<kLogSoftmax>},
    {"Hardmax", infer_like_input, run_along_axis<kHardmax>},
};

}  // namespace

}  // namespace onnxquant
