#include <algorithm>
#include <array>

#include "each_isa.h"
#include "onnxquant/compute/convolution.h"
#include "onnxquant/compute/gemm.h"

namespace onnxquant::compute {
namespace {

Window window_of(const Shape& input, const Shape& kernel, int64_t stride, int64_t dilation,
                 int64_t before, int64_t after) {
  const auto all = [&](int64_t value) { return Shape(input.size(), value); };
  Window window{input, {}, kernel, all(stride), all(dilation), all(before), all(after)};
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const int64_t room = input[axis] + before + after - (kernel[axis] - 1) * dilation - 1;
    window.output.push_back(room / stride + 1);
  }
  return window;
}

/// Where a tap of an output reads, or -1 for the padding.
int64_t source_of(const Window& window, int64_t output, int64_t tap) {
  int64_t source = 0;
  int64_t stride = 1;
  for (size_t axis = window.input.size(); axis-- > 0; stride *= window.input[axis]) {
    const int64_t place = output % window.output[axis] * window.strides[axis] +
                          tap % window.kernel[axis] * window.dilations[axis] -
                          window.pads_before[axis];
    if (place < 0 || place >= window.input[axis]) return -1;
    source += place * stride;
    output /= window.output[axis];
    tap /= window.kernel[axis];
  }
  return source;
}

std::vector<double> reference_convolution(const Convolution& conv, const float* x) {
  const int64_t pixels = element_count(conv.window.output);
  const int64_t plane = element_count(conv.window.input);
  const int64_t taps = element_count(conv.window.kernel);
  const int64_t channels = conv.groups * conv.outputs;
  std::vector<double> y(conv.batch * channels * pixels);
  double* sums = y.data();
  for (int64_t pair = 0; pair < pixels * taps; ++pair) {
    const int64_t source = source_of(conv.window, pair / taps, pair % taps);
    for (int64_t output = 0; output < conv.batch * channels && source >= 0; ++output) {
      const float* values = x + output / conv.outputs * conv.inputs * plane + source;
      const float* weights = conv.weights + output % channels * conv.inputs * taps + pair % taps;
      double& sum = sums[output * pixels + pair / taps];
      for (int64_t c = 0; c < conv.inputs; ++c) sum += values[c * plane] * weights[c * taps];
    }
  }
  for (size_t i = 0; i < y.size(); ++i) {
    y[i] = std::clamp<double>(y[i] + conv.bias[i / pixels % channels], conv.clamp.low,
                              conv.clamp.high);
  }
  return y;
}

class Linear : public EachIsa {
 protected:
  void check_gemm(int64_t m, int64_t n, int64_t k, int flags) {
    SCOPED_TRACE(testing::Message() << m << 'x' << n << 'x' << k << " flags " << flags);
    const bool turn_a = flags & 1;
    const bool turn_b = flags & 2;
    const bool accumulate = flags & 4;
    const std::vector<float> a = random_floats(m * k);
    const std::vector<float> b = random_floats(k * n);
    // The column after the last must stay as it is.
    const std::vector<float> start = random_floats(m * (n + 1));
    std::vector<double> expected(start.begin(), start.end());
    for (int64_t i = 0; i < m * n; ++i) {
      const float* row = a.data() + (turn_a ? i / n : i / n * k);
      const float* column = b.data() + (turn_b ? i % n * k : i % n);
      double& sum = expected[i / n * (n + 1) + i % n];
      if (!accumulate) sum = 0;
      for (int64_t j = 0; j < k; ++j) sum += row[turn_a ? j * m : j] * column[turn_b ? j : j * n];
    }
    const std::vector<float> actual = on_any_threads([&] {
      std::vector<float> c = start;
      gemm(m, n, k, {a.data(), turn_a ? m : k, turn_a}, {b.data(), turn_b ? k : n, turn_b},
           c.data(), n + 1, accumulate);
      return c;
    });
    EXPECT_LT(largest_difference(actual, expected), 1e-4);
  }

  void check_convolution(const Window& window, int64_t batch, int64_t groups, int64_t inputs,
                         int64_t outputs) {
    SCOPED_TRACE(testing::PrintToString(std::vector<Shape>{window.input,
                                                           window.kernel,
                                                           window.strides,
                                                           window.dilations,
                                                           window.pads_before,
                                                           window.pads_after,
                                                           {batch, groups, inputs, outputs}}));
    const int64_t depth = inputs * element_count(window.kernel);
    const auto x = random_floats(batch * groups * inputs * element_count(window.input));
    const auto weights = random_floats(groups * outputs * depth, 3 / std::sqrt(depth));
    const auto bias = random_floats(groups * outputs);
    const Convolution conv{window,  batch,          groups,      inputs,
                           outputs, weights.data(), bias.data(), {-1, 2}};
    const std::vector<double> expected = reference_convolution(conv, x.data());
    const auto run = [&](const Convolution& variant) {
      std::vector<float> y(expected.size(), NAN);
      convolve(variant, x.data(), y.data());
      return y;
    };
    const std::vector<float> actual = on_any_threads([&] { return run(conv); });
    EXPECT_LT(largest_difference(actual, expected), 2e-5);

    Convolution unfused = conv;
    unfused.clamp = {};
    std::vector<float> clamped_later = run(unfused);
    clamp(clamped_later, conv.clamp, clamped_later.data());
    EXPECT_TRUE(clamped_later == actual);
  }

  Window random_window() {
    const int64_t rank = between(1, 3);
    const int64_t dilation = between(1, 3);
    Shape input;
    Shape kernel;
    for (int64_t axis = 0; axis < rank; ++axis) {
      kernel.push_back(between(1, 6 - rank));
      input.push_back((kernel.back() - 1) * dilation + between(1, axis + 1 < rank ? 4 : 50));
    }
    const int64_t stride = between(1, 4);
    const int64_t before = between(0, 2);
    return window_of(input, kernel, stride, dilation, before, between(0, 2));
  }
};

TEST_P(Linear, GemmMatchesPlainLoopsOnSmallShapes) {
  for (int trial = 0; trial < 80; ++trial) {
    const std::array sizes = {between(1, 19), between(1, 70), between(1, 80)};
    check_gemm(sizes[0], sizes[1], sizes[2], trial % 8);
  }
}

TEST_P(Linear, GemmMatchesPlainLoopsAcrossBlocks) {
  for (const int flags : {0, 7}) {
    check_gemm(9, 529, 530, flags);
    check_gemm(201, 17, 1100, flags);
  }
}

TEST_P(Linear, GemmWithoutDepthGivesZeros) {
  std::vector<float> c(6, 1);
  gemm(2, 3, 0, {nullptr, 0}, {nullptr, 3}, c.data(), 3);
  EXPECT_EQ(c, std::vector<float>(6, 0));
}

TEST_P(Linear, ConvolutionMatchesPlainLoopsOnRandomWindows) {
  for (int trial = 0; trial < 80; ++trial) {
    const std::array sizes = {between(1, 2), between(1, 3), between(1, 3), between(1, 9)};
    check_convolution(random_window(), sizes[0], sizes[1], sizes[2], sizes[3]);
  }
}

TEST_P(Linear, ConvolutionMatchesPlainLoopsOnCommonLayers) {
  check_convolution(window_of({14, 14}, {1, 1}, 1, 1, 0, 0), 1, 1, 300, 40);
  check_convolution(window_of({14, 14}, {1, 1}, 2, 1, 0, 0), 1, 1, 70, 20);
  check_convolution(window_of({37, 41}, {7, 7}, 2, 1, 3, 3), 1, 1, 3, 16);
  check_convolution(window_of({32, 48}, {16, 16}, 16, 1, 0, 0), 1, 1, 3, 10);
  check_convolution(window_of({40, 40}, {5, 5}, 1, 1, 2, 2), 2, 24, 1, 1);
}

TEST_P(Linear, SquareDepthwiseMatchesPlainLoops) {
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t size = trial % 2 == 0 ? 3 : 5;
    const Shape pads = {between(0, size - 1), between(0, size - 1)};
    const int64_t least = std::max<int64_t>(size - pads[0] - pads[1], 1);
    const Shape input = {between(least, 18), between(least, 40)};
    check_convolution(window_of(input, {size, size}, 1 + trial / 2 % 2, 1, pads[0], pads[1]), 2, 3,
                      1, 1);
  }
}

TEST_P(Linear, WinogradMatchesPlainLoops) {
  check_convolution(window_of({14, 14}, {3, 3}, 1, 1, 1, 1), 1, 1, 37, 35);
  check_convolution(window_of({28, 28}, {3, 3}, 1, 1, 1, 1), 1, 1, 64, 17);
  check_convolution(window_of({21, 70}, {3, 3}, 1, 1, 0, 1), 1, 1, 19, 50);
  check_convolution(window_of({7, 7}, {3, 3}, 1, 1, 1, 1), 19, 1, 24, 24);
}

TEST_P(Linear, PoolsAndRunsCoverExactlyTheTapsInsideTheInput) {
  for (int trial = 0; trial < 60; ++trial) {
    const Window window = random_window();
    const std::vector<float> x = random_floats(element_count(window.input));
    const int64_t pixels = element_count(window.output);
    std::vector<double> sums(pixels);
    std::vector<float> peaks(pixels, -kInfinity);
    std::vector<std::array<int64_t, 3>> pairs;
    for (int64_t i = 0; i < element_count(window.kernel) * pixels; ++i) {
      const int64_t source = source_of(window, i % pixels, i / pixels);
      if (source < 0) continue;
      sums[i % pixels] += x[source];
      peaks[i % pixels] = std::max(peaks[i % pixels], x[source]);
      pairs.push_back({i / pixels, i % pixels, source});
    }
    std::vector<float> y(pixels);
    pool(Pooling::kSum, window, 1, x.data(), y.data());
    EXPECT_LT(largest_difference(y, sums), 1e-5);
    pool(Pooling::kMax, window, 1, x.data(), y.data());
    EXPECT_EQ(y, peaks);

    std::vector<std::array<int64_t, 3>> listed;
    for (const auto [tap, output, input, count] : window_runs(window)) {
      for (int64_t i = 0; i < count; ++i) {
        listed.push_back({tap, output + i, input + i * window.strides.back()});
      }
    }
    EXPECT_TRUE(listed == pairs);
  }
}

INSTANTIATE_TEST_SUITE_P(Compute, Linear, each_isa(), isa_name);

}  // namespace
}  // namespace onnxquant::compute
