#include <gtest/gtest.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>

#include "onnxquant/support/parallel.h"
#include "random_tensors.h"
#include "testing/small_graphs.h"

namespace onnxquant {
namespace {

TEST(FixedSum, KeepsSmallTermsBesideLargeOnes) {
  FixedSum sum;
  for (const double term : {1e15, -0x1p-40, -1e15}) sum.add(term);
  EXPECT_EQ(sum.value(), -0x1p-40);
  for (const double term : {-3.25, 1000.5, -123456789.125, 255.0, -128.0}) {
    FixedSum one;
    one.add(term);
    EXPECT_EQ(one.value(), term);
  }
}

TEST(FixedSum, SaturatesATerm) {
  FixedSum sum;
  for (const double term : {double{INFINITY}, 1e300, double{NAN}}) sum.add(term);
  EXPECT_EQ(sum.value(), 0x1p53);
}

TEST(TensorStatistics, NanAndInfinityAreOnlyCounted) {
  const TensorStatistics statistics =
      statistics_of(Tensor::of<float>({3, 2}, {NAN, 2, -INFINITY, -1, 0, INFINITY}), -1);
  EXPECT_EQ(statistics.min, -1);
  EXPECT_EQ(statistics.max, 2);
  EXPECT_EQ(statistics.elements, 3);
  EXPECT_EQ(statistics.zeros, 1);
  EXPECT_EQ(statistics.non_finite, 3);
  EXPECT_EQ(statistics.bins().size(), 3);
  EXPECT_EQ(statistics.channels->max, (std::vector<float>{0, 2}));
  EXPECT_DOUBLE_EQ(statistics.channels->mean(1), 1.0 / 3);
  EXPECT_FALSE(statistics_of(floats({NAN})).has_values());
}

TEST(TensorStatistics, AnEmptyTensorIsOnlyCounted) {
  TensorStatistics statistics = statistics_of(Tensor::zeros(DataType::kFloat, {0, 7}), 1);
  EXPECT_FALSE(statistics.has_values());
  statistics.add(normal_tensor({2, 3}, 1), 1);
  EXPECT_EQ(statistics.observations, 2);
  EXPECT_EQ(statistics.empties, 1);
  EXPECT_EQ(statistics.channels->size(), 3);
}

TEST(TensorStatistics, BinsAscendAndHoldEveryValue) {
  std::vector<float> values = normal_tensor({3000}, 2).to_floats();
  values.insert(values.end(), {0, -0.0F, FLT_MAX, -FLT_MAX, FLT_TRUE_MIN, -FLT_TRUE_MIN});
  std::ranges::sort(values);
  auto value = values.begin();
  for (const Bin& bin : statistics_of(floats(values)).bins()) {
    EXPECT_LE(bin.high - bin.low, std::abs(bin.low) / 128 + FLT_MIN);
    for (int i = 0; i < bin.count; ++i, ++value)
      ASSERT_TRUE(bin.low <= *value && *value <= bin.high);
  }
  EXPECT_EQ(value, values.end());
}

double count_between(const std::vector<Bin>& bins, float low, float high) {
  double count = 0;
  for (const Bin& bin : bins) count += bin.low >= low && bin.high <= high ? bin.count : 0;
  return count;
}

TEST(TensorStatistics, ALargeTensorHasExactTailsAndACloseBulk) {
  // Every 32nd value is apart from the rest, which a plain stride would always or never meet.
  Tensor tensor = normal_tensor({300'007}, 5);
  const std::span<float> values = tensor.mutable_values<float>();
  for (size_t i = 0; i < values.size(); i += 32) values[i] = 0.001F;
  const std::vector<Bin> bins = statistics_of(tensor).bins();
  const auto share_found = [&](float low, float high) {
    return count_between(bins, low, high) /
           std::ranges::count_if(values, [&](float x) { return low <= x && x <= high; });
  };
  EXPECT_EQ(share_found(3.5, 9), 1);
  EXPECT_EQ(share_found(-9, -3.5), 1);
  EXPECT_NEAR(share_found(-9, 9), 1, 0.005);
  EXPECT_NEAR(share_found(1, 2), 1, 0.1);
  EXPECT_NEAR(share_found(0x1p-10, 0x1p-9), 1, 0.3);
}

TEST(TensorStatistics, ThreadsWithinATensorChangeNothing) {
  const Tensor tensor = normal_tensor({1, 3, 200'000}, 6);
  set_thread_count(1);
  const TensorStatistics alone = statistics_of(tensor, 1);
  set_thread_count(3);
  EXPECT_TRUE(statistics_of(tensor, 1) == alone);
  set_thread_count(0);
}

TEST(TensorStatistics, ALargeTensorOfNanHasNoBins) {
  EXPECT_TRUE(statistics_of(floats(std::vector<float>(50'000, NAN))).bins().empty());
}

TEST(TensorStatistics, ChannelsMatchAPlainLoopOnEveryAxis) {
  const Shape shape{3, 50, 300};
  const Tensor tensor = normal_tensor(shape, 3, 0.5F);
  const Shape strides{50 * 300, 300, 1};
  for (const int axis : {0, 1, 2}) {
    const ChannelStatistics channels = *statistics_of(tensor, axis).channels;
    std::vector<std::vector<double>> values(shape[axis]);
    for (int64_t i = 0; i < tensor.size(); ++i) {
      values[i / strides[axis] % shape[axis]].push_back(tensor.data<float>()[i]);
    }
    for (size_t c = 0; c < values.size(); ++c) {
      const auto& own = values[c];
      EXPECT_EQ(channels.min[c], std::ranges::min(own));
      EXPECT_EQ(channels.max[c], std::ranges::max(own));
      EXPECT_NEAR(channels.mean(c), std::reduce(own.begin(), own.end()) / own.size(), 1e-5);
      EXPECT_NEAR(channels.mean_square(c),
                  std::transform_reduce(own.begin(), own.end(), own.begin(), 0.0) / own.size(),
                  1e-5);
    }
  }
}

TEST(TensorStatistics, RunnersUpComeFromOtherObservations) {
  TensorStatistics statistics = statistics_of(Tensor::of<float>({2, 1}, {9, 8}), 1);
  EXPECT_EQ(statistics.channels->second_max[0], -INFINITY);
  statistics.add(Tensor::of<float>({2, 1}, {1, 2}), 1);
  EXPECT_EQ(statistics.channels->second_max[0], 2);
  EXPECT_EQ(statistics.channels->second_min[0], 8);
}

TEST(TensorStatistics, AnyOrderAndGroupingGivesTheSame) {
  std::mt19937 random(4);
  for (const bool channels_vary : {false, true}) {
    std::vector<Tensor> tensors{Tensor::zeros(DataType::kFloat, {0, 5, 1}),
                                normal_tensor({1, 5, 70'000}, 9)};
    for (int i = 0; i < 10; ++i) {
      tensors.push_back(normal_tensor({2, channels_vary && i == 3 ? 6 : 5, i + 1}, i, i, 1 << i));
    }
    TensorStatistics whole;
    for (const Tensor& tensor : tensors) whole.add(tensor, 1);
    EXPECT_EQ(whole.channels.has_value(), !channels_vary);
    for (int trial = 0; trial < 5; ++trial) {
      std::ranges::shuffle(tensors, random);
      std::vector<TensorStatistics> parts(4);
      for (const Tensor& tensor : tensors) parts[random() % 4].add(tensor, 1);
      TensorStatistics merged;
      for (const TensorStatistics& part : parts) merged.merge(part);
      EXPECT_TRUE(merged == whole);
    }
  }
}

TEST(TensorStatistics, TheSignOfZeroLeavesNoTrace) {
  const TensorStatistics statistics = statistics_of(Tensor::of<float>({1, 1}, {-0.0F}), 1);
  EXPECT_FALSE(std::signbit(statistics.min));
  EXPECT_FALSE(std::signbit(statistics.channels->max[0]));
}

}  // namespace
}  // namespace onnxquant
