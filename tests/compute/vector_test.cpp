#include "onnxquant/compute/vector.h"

#include <algorithm>
#include <numbers>

#include "each_isa.h"
#include "onnxquant/support/error.h"

namespace onnxquant::compute {
namespace {

using Vector = EachIsa;

void expect_close(float actual, float expected, float input) {
  if (std::isfinite(expected)) {
    EXPECT_NEAR(actual, expected, 1e-6 * std::max(1.0F, std::abs(expected))) << "at " << input;
  } else {
    EXPECT_TRUE(std::isnan(expected) ? std::isnan(actual) : actual == expected)
        << actual << " at " << input;
  }
}

TEST_P(Vector, FunctionsMatchTheStandardLibrary) {
  using namespace std::numbers;
  const std::pair<Unary, double (*)(double)> functions[] = {
      {Unary::kExp, ::exp},
      {Unary::kLog, ::log},
      {Unary::kSqrt, ::sqrt},
      {Unary::kTanh, ::tanh},
      {Unary::kErf, ::erf},
      {Unary::kSigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }},
      {Unary::kGelu, [](double x) { return x / 2 * (1 + std::erf(x / sqrt2)); }},
      {Unary::kGeluTanh,
       [](double x) {
         return x / 2 * (1 + std::tanh(std::sqrt(2 / pi) * (x + 0.044715 * x * x * x)));
       }},
      {Unary::kHardSwish, [](double x) { return x * std::clamp(x / 6 + 0.5, 0.0, 1.0); }},
      {Unary::kMish, [](double x) { return x * std::tanh(std::log1p(std::exp(x))); }}};
  std::vector<float> x = random_floats(300, 12);
  x.insert(x.end(), {0, 1e-20F, 88, -88, 200, -200, 1e30F, -1e30F, kInfinity, -kInfinity, NAN});
  std::vector<float> y(x.size());
  for (const auto& [function, exact] : functions) {
    SCOPED_TRACE(static_cast<int>(function));
    apply(function, x, y.data());
    for (size_t i = 0; i < x.size(); ++i) expect_close(y[i], exact(x[i]), x[i]);
  }
}

TEST_P(Vector, ErfIsAccurateEverywhereAndNeverPastOne) {
  std::vector<float> x;
  for (int i = -6000; i <= 6000; ++i) x.push_back(i / 1200.0F);
  std::vector<float> y(x.size());
  apply(Unary::kErf, x, y.data());
  for (size_t i = 0; i < x.size(); ++i) {
    const double exact = std::erf(double{x[i]});
    ASSERT_NEAR(y[i], exact, 4e-7 * std::abs(exact)) << "at " << x[i];
    ASSERT_LE(std::abs(y[i]), 1);
  }
}

TEST_P(Vector, MinMaxAndClampLetNanThrough) {
  const std::vector<float> a = {NAN, 1, -3};
  const std::vector<float> b = {1, NAN, 2};
  std::vector<float> y(3);
  combine(Binary::kMin, a.data(), 1, b.data(), 1, y.data(), 3);
  EXPECT_TRUE(std::isnan(y[0]) && std::isnan(y[1]) && y[2] == -3);
  combine(Binary::kMax, a.data(), 1, b.data(), 1, y.data(), 3);
  EXPECT_TRUE(std::isnan(y[0]) && std::isnan(y[1]) && y[2] == 2);
  clamp(a, {0, 0.5F}, y.data());
  EXPECT_TRUE(std::isnan(y[0]) && y[1] == 0.5F && y[2] == 0);
}

TEST_P(Vector, CopyOutsideKeepsTheOutliersInOrder) {
  std::vector<float> x(71, 1.5F);
  x[0] = 9;
  x[1] = NAN;
  x[2] = 2;
  x[40] = -kInfinity;
  x[70] = 0.5F;
  std::vector<float> y(x.size());
  y.resize(copy_outside(x, {1, 2}, y.data()));
  EXPECT_EQ(y, (std::vector<float>{9, -kInfinity, 0.5F}));
}

TEST_P(Vector, CombineRepeatsAnOperandWithoutAStepAndStopsAtTheEnd) {
  const std::vector<float> b = random_floats(40);
  const float two = 2;
  for (size_t count = 0; count <= b.size(); ++count) {
    std::vector<float> y(b.size() + 1, 7);
    combine(Binary::kSub, &two, 0, b.data(), 1, y.data(), count);
    for (size_t i = 0; i < y.size(); ++i) ASSERT_EQ(y[i], i < count ? 2 - b[i] : 7);
  }
}

TEST_P(Vector, SoftmaxIgnoresMaskedValuesAndLargeOffsets) {
  std::vector<float> x(21, -kInfinity);
  x[3] = x[20] = -1000;
  x[7] = -3e38F;
  std::vector<float> expected(x.size());
  expected[3] = expected[20] = 0.5F;
  softmax(x, x.data());
  EXPECT_EQ(x, expected);
}

TEST_P(Vector, SumsMatchThoseInDouble) {
  for (const int count : {0, 1, 15, 64, 1025, 5000}) {
    const std::vector<float> a = random_floats(count);
    double sums[2] = {};
    for (int i = 0; i < count; ++i) {
      sums[0] += a[i];
      sums[1] += (a[i] - 0.5) * (a[i] - 0.5);
    }
    EXPECT_NEAR(sum(a), sums[0], 1e-3);
    EXPECT_NEAR(sum_of_squares(a, 0.5F), sums[1], 1e-3);
  }
  EXPECT_EQ(sum_of_squares(std::vector<float>(3, 0x1p100F)), 3 * 0x1p200);
}

TEST_P(Vector, SummaryLeavesOutWhatIsNotFinite) {
  std::vector<float> x(2501, 2);
  x[0] = 0;
  x[2500] = 5;
  x[1500] = NAN;
  x[1501] = -kInfinity;
  x[1502] = -0.0F;
  const Summary summary = summarize(x);
  EXPECT_EQ(summary.min, 0);
  EXPECT_EQ(summary.max, 5);
  EXPECT_EQ(summary.sum, 2496 * 2 + 5);
  EXPECT_EQ(summary.zeros, 2);
  EXPECT_EQ(summary.non_finite, 2);
  EXPECT_EQ(summarize(std::vector<float>(3, 4)).min, 4);
}

TEST_P(Vector, QuantizationRoundsHalfToEvenAndSaturates) {
  const std::vector<float> x = {0.25F, 0.75F, 1.25F, -0.25F, -0.75F, 1e30F, -kInfinity, NAN};
  const Grid grid{0.5F, 3, -128, 127};
  std::vector<int8_t> q(x.size());
  quantize(x, grid, q.data());
  EXPECT_EQ(q, (std::vector<int8_t>{3, 5, 5, 3, 1, 127, -128, -128}));
  std::vector<float> y(x.size());
  dequantize(q, grid.scale, grid.zero_point, y.data());
  EXPECT_EQ(y, (std::vector<float>{0, 1, 1, 0, -1, 62, -65.5F, -65.5F}));
  std::vector<float> fake(x.size());
  fake_quantize(x, grid, fake.data());
  EXPECT_EQ(fake, y);

  std::vector<uint8_t> bytes(x.size());
  quantize(x, {0.5F, 131, 0, 255}, bytes.data());
  dequantize(bytes, 0.5F, 131, fake.data());
  EXPECT_EQ(fake, y);
}

TEST_P(Vector, TransposeMovesEachElementAndNoOther) {
  for (const auto& [rows, columns] : {std::pair{1, 1}, {3, 40}, {16, 16}, {70, 35}}) {
    const std::vector<float> x = random_floats(rows * columns);
    std::vector<float> y(columns * (rows + 1), 7);
    transpose(x.data(), rows, columns, columns, y.data(), rows + 1);
    for (int i = 0; i < std::ssize(y); ++i) {
      const int row = i % (rows + 1);
      ASSERT_EQ(y[i], row < rows ? x[row * columns + i / (rows + 1)] : 7);
    }
  }
}

TEST_P(Vector, AnUnknownInstructionSetIsRefusedAndChangesNothing) {
  EXPECT_THROW(use_isa("mmx"), UsageError);
  EXPECT_EQ(active_isa(), GetParam());
}

INSTANTIATE_TEST_SUITE_P(Compute, Vector, each_isa(), isa_name);

}  // namespace
}  // namespace onnxquant::compute
