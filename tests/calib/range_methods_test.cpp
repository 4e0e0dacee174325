#include "onnxquant/calib/range_methods.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "random_tensors.h"
#include "testing/small_graphs.h"

namespace onnxquant {
namespace {

constexpr Levels kUint8{false, 256};
constexpr Levels kInt8{true, 255};
constexpr Method kMethods[] = {Method::kMinMax, Method::kEntropy, Method::kPercentile,
                               Method::kMse};

double measured_error(const Tensor& tensor, Range range, const Levels& levels) {
  const double step = (double{range.max} - range.min) / (levels.levels - 1);
  const double lowest = std::rint(range.min / step);
  double sum = 0;
  for (const double x : tensor.values<float>()) {
    const double error =
        x - step * std::clamp(std::rint(x / step), lowest, lowest + levels.levels - 1);
    sum += error * error;
  }
  return sum / tensor.size();
}

Tensor rectified(Tensor tensor) {
  for (float& value : tensor.mutable_values<float>()) value = std::max(value, 0.0F);
  return tensor;
}

TEST(ExpectedError, MatchesRealQuantization) {
  const Tensor normal = normal_tensor({16'000}, 1, 0.5F);
  for (const Tensor& tensor : {normal, rectified(normal.clone())}) {
    const std::vector<Bin> bins = statistics_of(tensor).bins();
    for (const auto& [range, levels] :
         std::vector<std::pair<Range, Levels>>{{{-4, 5}, kUint8},
                                               {{-1, 2}, kUint8},
                                               {{0, 300}, kUint8},
                                               {{-3, 3}, kInt8},
                                               {{-4, 5}, {false, 16}}}) {
      EXPECT_NEAR(
          expected_error(bins, range, levels).total() / measured_error(tensor, range, levels), 1,
          0.03);
    }
    EXPECT_DOUBLE_EQ(expected_error(bins, {}, kUint8).total(), mean_square(bins));
  }
}

TEST(ChooseRange, MseIsAsGoodAsAnyRangeOfAFineSearch) {
  Tensor tensor = normal_tensor({20'000}, 2, 0.2F);
  for (float& value : tensor.mutable_values<float>()) value *= std::abs(value);
  const TensorStatistics statistics = statistics_of(tensor);
  const std::vector<Bin> bins = statistics.bins();
  const Levels coarse{false, 16};
  const Range chosen = choose_range(statistics, {Method::kMse}, coarse);
  const double error = expected_error(bins, chosen, coarse).total();
  EXPECT_LT(measured_error(tensor, chosen, coarse),
            0.6 * measured_error(tensor, statistics.range(), coarse));
  for (int low = 1; low <= 20; ++low) {
    for (int high = 1; high <= 20; ++high) {
      const Range other{statistics.min * low / 20, statistics.max * high / 20};
      ASSERT_LE(error, 1.02 * expected_error(bins, other, coarse).total());
    }
  }
}

TEST(ChooseRange, PercentileMatchesSorting) {
  const Tensor tensor = normal_tensor({16'000}, 3, 0.5F);
  std::vector<float> values = tensor.to_floats();
  std::ranges::sort(values);
  const Range range = choose_range(statistics_of(tensor), {Method::kPercentile, 99}, kUint8);
  EXPECT_NEAR(range.min, values[160], 0.005);
  EXPECT_NEAR(range.max, values[15'840], 0.005);
  std::ranges::sort(values, {}, [](float value) { return std::abs(value); });
  EXPECT_NEAR(choose_range(statistics_of(tensor), {Method::kPercentile, 99}, kInt8).max,
              std::abs(values[15'840]), 0.005);
  EXPECT_EQ(choose_range(statistics_of(tensor), {Method::kPercentile, 100}, kUint8).max,
            statistics_of(tensor).max);
}

TEST(ChooseRange, EntropyIgnoresASpikeOfZerosAndClipsAnOutlier) {
  Tensor tensor = rectified(normal_tensor({20'000}, 4));
  tensor.mutable_data<float>()[0] = 20;
  TensorStatistics statistics = statistics_of(tensor);
  const Range range = choose_range(statistics, {Method::kEntropy}, kUint8);
  EXPECT_EQ(range.min, 0);
  EXPECT_GT(range.max, 2.5);
  EXPECT_LT(range.max, 6);
  statistics.add(Tensor::zeros(DataType::kFloat, {1'000'000}));
  EXPECT_EQ(choose_range(statistics, {Method::kEntropy}, kUint8).max, range.max);
}

TEST(ChooseRange, NoMethodRuinsValuesFarFromZero) {
  const TensorStatistics statistics = statistics_of(normal_tensor({5000}, 5, 100, 3));
  for (const Method method : kMethods)
    EXPECT_GT(choose_range(statistics, {method}, kUint8).max, 106);
}

TEST(ChooseRange, EveryMethodGivesASoundRangeOnOddTensors) {
  std::vector<float> sparse(300'000);
  sparse[7] = 3;
  for (const Tensor& tensor : {floats({5}), floats({-5}), floats({-FLT_MAX, 1, FLT_MAX}),
                               floats({FLT_TRUE_MIN}), floats({NAN, 1}), floats(sparse)}) {
    const TensorStatistics statistics = statistics_of(tensor);
    const float top = std::max(-statistics.min, statistics.max);
    for (const Method method : kMethods) {
      for (const Levels& levels : {kUint8, kInt8}) {
        const Range range = choose_range(statistics, {method}, levels);
        EXPECT_TRUE(-top <= range.min && range.min <= 0 && 0 <= range.max && range.max <= top);
        EXPECT_GE(std::max(-range.min, range.max), 0.99F * top);
        EXPECT_TRUE(!levels.symmetric || range.min == -range.max);
      }
    }
  }
  for (const Method method : kMethods) {
    EXPECT_EQ(choose_range({}, {method}, kUint8).max, 0);
    EXPECT_EQ(choose_range(statistics_of(floats({0, 0})), {method}, kInt8).max, 0);
  }
}

}  // namespace
}  // namespace onnxquant
