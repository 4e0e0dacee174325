#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "onnxquant/compute/isa.h"
#include "onnxquant/support/parallel.h"

namespace onnxquant::compute {

/// Runs each of its tests on each instruction set that this CPU has.
class EachIsa : public testing::TestWithParam<std::string_view> {
 protected:
  void SetUp() override { use_isa(GetParam()); }
  void TearDown() override { set_thread_count(0); }

  int64_t between(int64_t low, int64_t high) { return low + random_() % (high - low + 1); }

  std::vector<float> random_floats(int64_t count, float reach = 1) {
    std::vector<float> values(count);
    for (float& value : values) value = between(-9999, 9999) * reach / 9999;
    return values;
  }

  /// What `compute` returns on one thread, after checking that three give the same bits.
  template <class Compute>
  static std::vector<float> on_any_threads(const Compute& compute) {
    set_thread_count(3);
    const std::vector<float> shared = compute();
    set_thread_count(1);
    std::vector<float> alone = compute();
    EXPECT_TRUE(shared == alone) << "the result depends on the thread count";
    return alone;
  }

 private:
  std::mt19937 random_;
};

inline auto each_isa() { return testing::ValuesIn(supported_isas()); }

inline std::string isa_name(const testing::TestParamInfo<std::string_view>& info) {
  return std::string(info.param);
}

/// NaN if any difference is.
inline double largest_difference(const std::vector<float>& a, const std::vector<double>& b) {
  double largest = 0;
  for (size_t i = 0; i < b.size() && !std::isnan(largest); ++i) {
    if (!(std::abs(a.at(i) - b[i]) <= largest)) largest = std::abs(a[i] - b[i]);
  }
  return largest;
}

}  // namespace onnxquant::compute
