#include "onnxquant/ir/dim.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <random>
#include <thread>

namespace onnxquant {
namespace {

TEST(Dim, SimplifiesWhatModelsCompute) {
  const Dim b = Dim::symbol({"b"});
  const Dim h = Dim::symbol({"h"});
  const auto halved = [](const Dim& size) { return floor_div(size + 2 - 3, 2) + 1; };
  EXPECT_EQ(halved(halved(halved(h))).to_string(), "(h + 7)//8");
  const auto pooled = [](const Dim& size) { return max(floor_div(size, 2) - 1, 0) + 1; };
  EXPECT_EQ(pooled(pooled(pooled(h))).to_string(), "max(h//8, 1)");
  EXPECT_EQ(floor_div(b * (h + 1) * 768, (h + 1) * 64 * b), 12);
  EXPECT_EQ(floor_div(b * h * 6, h * 4).to_string(), "(3*b)//2");
  EXPECT_EQ((b + h) * (b - h), b * b - h * h);
  EXPECT_EQ(min(h, kNoUpperBound), h);
  EXPECT_EQ(min(floor_div(h, 2), h), floor_div(h, 2));
  EXPECT_EQ(min(min(h, 300), 100), min(100, h));
  EXPECT_EQ(max(min(b, h), h), h);
  EXPECT_EQ((0 - floor_div(h, 2) * b + 3).to_string(), "-b*(h//2) + 3");
}

TEST(Dim, SymbolsDifferWhateverTheirNames) { EXPECT_NE(Dim::symbol({"n"}), Dim::symbol({"n"})); }

TEST(Dim, OverflowAndDivisionByZeroClaimNothing) {
  const Dim n = Dim::symbol({"n"});
  for (const Dim& dim : {Dim(kNoUpperBound) + 1, Dim(kNoUpperBound) * 3, 0 - Dim(kNoLowerBound),
                         floor_div(kNoLowerBound, -1), floor_div(n, 0), n + kNoUpperBound}) {
    EXPECT_TRUE(dim.as_symbol());
    EXPECT_EQ(dim.lower_bound(), kNoLowerBound);
    EXPECT_EQ(dim.upper_bound(), kNoUpperBound);
  }
}

TEST(Dim, StaysShort) {
  Dim dim = Dim::symbol({"n"});
  for (int i = 0; i < 500; ++i) {
    const Dim other = Dim::symbol({"m"});
    dim = min(dim * (dim + other), floor_div(dim, other + 1) + other);
    ASSERT_LT(dim.to_string().size(), 2000);
  }
}

TEST(Dim, ThreadsShareOneTable) {
  const Dim n = Dim::symbol({"n"});
  std::array<Dim, 4> results;
  std::vector<std::jthread> threads;
  threads.reserve(results.size());
  for (Dim& result : results) {
    threads.emplace_back([&] {
      for (int i = 1; i < 200; ++i) result = floor_div(n + i, i + 1) * n;
    });
  }
  threads.clear();
  for (const Dim& result : results) EXPECT_EQ(result, results[0]);
}

// An expression beside its values, worked out directly, at a number of points.
struct Tracked {
  Dim dim;
  std::array<double, 24> values;
};

Tracked combine(int operation, const Tracked& a, const Tracked& b) {
  const Dim& x = a.dim;
  const Dim& y = b.dim;
  Tracked result{std::array{x + y, x - y, x * y, min(x, y), max(x, y), floor_div(x, y),
                            ceil_div(x, y)}[operation]};
  for (size_t i = 0; i < result.values.size(); ++i) {
    const double p = a.values[i];
    const double q = b.values[i];
    const double value =
        std::array{p + q,           p - q, p * q, std::min(p, q), std::max(p, q), std::floor(p / q),
                   std::ceil(p / q)}[operation];
    // A point stays undefined once it has divided by zero or left the exact doubles.
    result.values[i] = std::abs(value) < 1e12 && !std::isnan(p + q) ? value : NAN;
  }
  return result;
}

TEST(Dim, RandomExpressionsKeepTheirValuesBoundsAndOrder) {
  std::mt19937 random(1);
  int64_t evaluated = 0;
  for (int round = 0; round < 300; ++round) {
    std::vector<Tracked> pool;
    for (const auto& [low, high] :
         {std::pair<int64_t, int64_t>(0, kNoUpperBound), {1, 9}, {-4, 5}}) {
      Tracked& leaf = pool.emplace_back(Dim::symbol({"s", {}, {}, low, high}));
      for (double& value : leaf.values) value = low + static_cast<int64_t>(random() % 9);
    }
    for (int i = 0; i < 3; ++i) {
      const int64_t constant = static_cast<int64_t>(random() % 12) - 3;
      pool.emplace_back(constant).values.fill(constant);
    }
    for (int step = 0; step < 16; ++step) {
      const Tracked a = pool[random() % pool.size()];
      const Tracked b = pool[random() % pool.size()];
      const Tracked& c = pool.emplace_back(combine(random() % 7, a, b));
      const bool is_ordered = is_at_most(c.dim, a.dim);
      for (size_t point = 0; point < c.values.size(); ++point) {
        const double value = c.values[point];
        if (std::isnan(value)) continue;
        const auto found = c.dim.evaluate([&](const DimSymbol& symbol) -> std::optional<int64_t> {
          for (int i = 0; i < 3; ++i) {
            if (pool[i].dim.as_symbol() == &symbol) return pool[i].values[point];
          }
          return std::nullopt;
        });
        evaluated += found.has_value();
        ASSERT_EQ(found.value_or(value), value) << c.dim.to_string();
        ASSERT_GE(value, c.dim.lower_bound()) << c.dim.to_string();
        ASSERT_LE(value, c.dim.upper_bound()) << c.dim.to_string();
        ASSERT_TRUE(!is_ordered || value <= a.values[point]) << c.dim.to_string();
      }
    }
  }
  EXPECT_GT(evaluated, 80'000);
}

}  // namespace
}  // namespace onnxquant
