// The random generators. Every call starts afresh from the node's seed, so that runs repeat and a
// float model and its quantized form see the same noise.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "core/operands.h"

namespace onnxquant {
namespace {

/// SplitMix64. The distributions of <random> differ between standard libraries.
class Generator {
 public:
  explicit Generator(const Attributes& attributes)
      : state_(std::bit_cast<uint32_t>(attributes.get_float("seed", 0))) {}

  /// In [0, 1), even as a float.
  double uniform() {
    uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return (bits >> 40) * 0x1p-24;
  }

  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

 private:
  uint64_t state_;
};

DataType output_type(const Attributes& attributes, DataType fallback) {
  return static_cast<DataType>(attributes.get_int("dtype", static_cast<int64_t>(fallback)));
}

void infer_random(ShapeContext& context) {
  const Shape shape = context.attributes().get_ints("shape");
  element_count(shape);
  context.set_output(0, output_type(context.attributes(), DataType::kFloat),
                     Dims(shape.begin(), shape.end()));
}

void infer_random_like(ShapeContext& context) {
  context.set_output(0, output_type(context.attributes(), context.input(0).element),
                     context.input(0).shape);
}

void run_random(KernelContext& context) {
  const Attributes& attributes = context.attributes();
  const Tensor* like = context.node().op_type.ends_with("Like") ? &context.input(0) : nullptr;
  const bool is_normal = context.node().op_type.starts_with("RandomNormal");
  const double offset = attributes.get_float(is_normal ? "mean" : "low", 0);
  const double scale =
      is_normal ? attributes.get_float("scale", 1) : attributes.get_float("high", 1) - offset;
  Tensor values =
      Tensor::uninitialized(DataType::kDouble, like ? like->shape() : attributes.get_ints("shape"));
  Generator generator(attributes);
  for (double& value : values.mutable_values<double>()) {
    value = offset + scale * (is_normal ? generator.normal() : generator.uniform());
  }
  context.set_output(0,
                     values.cast(output_type(attributes, like ? like->type() : DataType::kFloat)));
}

void run_bernoulli(KernelContext& context) {
  Tensor values = context.input(0).cast(DataType::kDouble).clone();
  Generator generator(context.attributes());
  for (double& value : values.mutable_values<double>()) value = generator.uniform() < value;
  context.set_output(0, values.cast(output_type(context.attributes(), context.input(0).type())));
}

void infer_multinomial(ShapeContext& context) {
  context.set_output(
      0, output_type(context.attributes(), DataType::kInt32),
      Dims{dims_of_rank(context, 0, 2)[0], context.attributes().get_int("sample_size", 1)});
}

void run_multinomial(KernelContext& context) {
  const Tensor logits = context.input(0).cast(DataType::kDouble);
  require_rank(logits, 2, "the input");
  const int64_t classes = logits.dim(1), draws = context.attributes().get_int("sample_size", 1);
  require(classes > 0, "there are no classes to draw from");
  Tensor output = Tensor::uninitialized(DataType::kInt64, {logits.dim(0), draws});
  Generator generator(context.attributes());
  for (int64_t row = 0; row < logits.dim(0); ++row) {
    const auto given = logits.values<double>().subspan(row * classes, classes);
    const double peak = std::ranges::max(given);
    std::vector<double> bounds;
    double total = 0;
    for (const double logit : given) bounds.push_back(total += std::exp(logit - peak));
    for (int64_t& drawn : output.mutable_values<int64_t>().subspan(row * draws, draws)) {
      drawn = std::upper_bound(bounds.begin(), bounds.end() - 1, generator.uniform() * total) -
              bounds.begin();
    }
  }
  context.set_output(0, output.cast(output_type(context.attributes(), DataType::kInt32)));
}

const OperatorFamily kFamily{
    {"RandomNormal", infer_random, run_random},
    {"RandomUniform", infer_random, run_random},
    {"RandomNormalLike", infer_random_like, run_random, Role::kFloatOnly, Precision::kAny},
    {"RandomUniformLike", infer_random_like, run_random, Role::kFloatOnly, Precision::kAny},
    {"Bernoulli", infer_random_like, run_bernoulli, Role::kFloatOnly, Precision::kAny},
    {"Multinomial", infer_multinomial, run_multinomial, Role::kSelects, Precision::kAny},
};

}  // namespace
}  // namespace onnxquant
