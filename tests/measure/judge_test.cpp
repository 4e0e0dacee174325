#include "onnxquant/measure/judge.h"

#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <random>

#include "onnxquant/shape/inference.h"
#include "onnxquant/support/parallel.h"
#include "testing/small_graphs.h"

namespace onnxquant {
namespace {

Tensor normal(Shape shape, unsigned seed) {
  Tensor tensor = Tensor::uninitialized(DataType::kFloat, std::move(shape));
  std::mt19937 random(seed);
  std::normal_distribution<float> bell;
  for (float& value : tensor.mutable_values<float>()) value = bell(random);
  return tensor;
}

/// Rounds the values of some names to a step.
class Rounding : public Observer {
 public:
  explicit Rounding(std::map<std::string, float> steps) : steps_(std::move(steps)) {}

  bool wants(const Value& value) const override { return steps_.contains(value.name()); }

  void on_value(const Value& value, Tensor& tensor) override {
    const float step = steps_.at(value.name());
    tensor = tensor.clone();
    for (float& x : tensor.mutable_values<float>()) x = std::round(x / step) * step;
  }

 private:
  std::map<std::string, float> steps_;
};

/// Two layers that sort each of a sample's 64 rows into 10 classes.
class JudgeTest : public testing::Test {
 protected:
  JudgeTest() {
    Graph& graph = model_.graph();
    Value& x = float_input(graph, "x", {{64}, {16}});
    Value& h = graph.add_op("MatMul", {&x, &graph.add_constant("a", normal({16, 16}, 1))}, "h");
    set_outputs(
        graph, {&graph.add_op("MatMul", {&h, &graph.add_constant("b", normal({16, 10}, 2))}, "y")});
    infer_shapes(model_);
    std::vector<Feeds> feeds(all_.size());
    for (unsigned i = 0; i < feeds.size(); ++i) feeds[i]["x"] = normal({64, 16}, 10 + i);
    samples_ = samples_of(std::move(feeds));
  }

  Model model_;
  std::vector<size_t> all_ = spread_indices(32, 32);
  std::shared_ptr<const SampleSource> samples_;
};

TEST_F(JudgeTest, TheNoiseOfIndependentRoundingsAddsUp) {
  const Judge judge(model_, *samples_, all_);
  const Subset few = Subset(all_).first(3);
  Rounding first({{"x", 0.1F}});
  Rounding second({{"h", 0.5F}});
  Rounding both({{"x", 0.1F}, {"h", 0.5F}});
  const double sum = judge.noise(model_, few, &first) + judge.noise(model_, few, &second);
  EXPECT_GT(sum, 0);
  EXPECT_NEAR(judge.noise(model_, few, &both), sum, 0.2 * sum);
  EXPECT_EQ(judge.noise(model_, few), 0);
}

TEST_F(JudgeTest, PredictsTheAgreementWithLessNoise) {
  const Judge judge(model_, *samples_, all_);
  Rounding coarse({{"x", 0.5F}});
  const Assessment before = judge.assess(model_, all_, &coarse);
  const double share = judge.bearable_share(before, &MetricPolicy::goal);
  EXPECT_LT(share, 1);
  Rounding bearable({{"x", 0.5F * static_cast<float>(std::sqrt(share))}});
  EXPECT_NEAR(*judge.assess(model_, all_, &bearable).agreement(), policy_of(Metric::kClass).goal,
              1);
}

TEST_F(JudgeTest, DoesNotDependOnThreads) {
  Rounding rounding({{"h", 0.5F}});
  const auto agreement_with = [&](int threads) {
    set_thread_count(threads);
    return Judge(model_, *samples_, Subset(all_).first(4))
        .assess(model_, all_, &rounding)
        .agreement();
  };
  const std::optional<double> alone = agreement_with(1);
  EXPECT_EQ(agreement_with(3), alone);
  set_thread_count(0);
}

TEST_F(JudgeTest, AnOutputOfAnotherShapeHasNoFigure) {
  const std::unique_ptr<Model> other = model_.clone();
  other->find_value("b")->set_constant(normal({16, 9}, 2));
  const Assessment assessment = Judge(model_, *samples_, all_).assess(*other, all_);
  EXPECT_FALSE(assessment.is_complete());
  EXPECT_FALSE(assessment.agreement());
  EXPECT_FALSE(assessment.worst_sqnr_db());
}

}  // namespace
}  // namespace onnxquant
