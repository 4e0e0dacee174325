// The operators of ai.onnx.ml that prepare numeric features, as scikit-learn's pipelines export
// them. Where the standard is vague, they follow ONNX Runtime.
#include <algorithm>
#include <cmath>

#include "core/index_offsets.h"
#include "core/operands.h"

namespace onnxquant {
namespace {

void infer_floats_like_input(ShapeContext& context) {
  context.set_output(0, DataType::kFloat, context.input(0).shape);
}

/// An attribute with one value for each feature or one for all, so that element i of `x` has the
/// value at i % size.
template <class T>
std::vector<T> per_feature(std::vector<T> values, const Tensor& x, std::string_view name) {
  const int64_t features = x.rank() > 1 ? x.dim(1) : x.size();
  require<UnsupportedError>(
      values.size() == 1 || (!values.empty() && std::ssize(values) == features), name, " has ",
      values.size(), " values for ", features, " features");
  return values;
}

void run_scaler(KernelContext& context) {
  Tensor x = context.input(0).cast(DataType::kDouble).clone();
  const auto offsets = per_feature(context.attributes().get_floats("offset", {0}), x, "offset");
  const auto scales = per_feature(context.attributes().get_floats("scale", {1}), x, "scale");
  for (size_t i = 0; double& value : x.mutable_values<double>()) {
    value = (value - offsets[i % offsets.size()]) * scales[i % scales.size()];
    ++i;
  }
  context.set_output(0, x.cast(DataType::kFloat));
}

void run_normalizer(KernelContext& context) {
  enum class Norm { kMax, kL1, kL2 };
  const auto norm = choice<Norm>(context.attributes(), "norm", {"MAX", "L1", "L2"});
  Tensor x = context.input(0).cast(DataType::kFloat).clone();
  require(x.rank() == 1 || x.rank() == 2, "X must have rank 1 or 2, but has shape ", x.shape());
  for (int64_t begin = 0; begin < x.size(); begin += x.dim(-1)) {
    const std::span<float> row = x.mutable_values<float>().subspan(begin, x.dim(-1));
    double size = 0;
    for (const double value : row) size += norm == Norm::kL1 ? std::abs(value) : value * value;
    if (norm == Norm::kL2) size = std::sqrt(size);
    // The greatest value, and not the greatest magnitude.
    if (norm == Norm::kMax) size = std::ranges::max(row);
    for (float& value : row) value /= size != 0 ? size : 1;
  }
  context.set_output(0, x);
}

template <class T>
Tensor impute(const Tensor& x, T missing, const std::vector<T>& stated) {
  const std::vector<T> substitutes = per_feature(stated, x, "the list of imputed values");
  Tensor y = x.cast(kDataTypeOf<T>).clone();
  for (size_t i = 0; T& value : y.mutable_values<T>()) {
    if (value == missing || (std::isnan(value) && std::isnan(missing)))
      value = substitutes[i % substitutes.size()];
    ++i;
  }
  return y.cast(x.type());
}

void run_imputer(KernelContext& context) {
  const Attributes& given = context.attributes();
  const Tensor& x = context.input(0);
  if (x.type() != DataType::kFloat && !is_integer(x.type())) fail_on_unsupported_type(x.type());
  context.set_output(0, is_integer(x.type()) ? impute(x, given.get_int("replaced_value_int64", 0),
                                                      given.get_ints("imputed_value_int64s"))
                                             : impute(x, given.get_float("replaced_value_float", 0),
                                                      given.get_floats("imputed_value_floats")));
}

void run_binarizer(KernelContext& context) {
  const double threshold = context.attributes().get_float("threshold", 0);
  Tensor y = context.input(0).cast(DataType::kDouble).clone();
  for (double& value : y.mutable_values<double>()) value = value > threshold ? 1 : 0;
  context.set_output(0, y.cast(context.input(0).type()));
}

void infer_array_feature_extractor(ShapeContext& context) {
  std::optional<Dims> shape = context.input(0).shape;
  if (shape) {
    const Dim count = context.shape(1) ? product(*context.shape(1)) : context.unknown_dim();
    shape = with_axis_replaced(*shape, -1, shape->size() == 1 ? Dims{1, count} : Dims{count});
  }
  context.set_output(0, context.input(0).element, std::move(shape));
}

void run_array_feature_extractor(KernelContext& context) {
  const Tensor &x = context.input(0), &indices = context.input(1);
  const Shape shape = x.rank() == 1 ? Shape{1, indices.size()} : Shape{indices.size()};
  context.set_output(0, take(x, -1, indices.to_ints(), shape));
}

Dim total_width(const Shape& widths) {
  Dim total;
  for (const int64_t width : widths) {
    require(width >= 0 && width <= INT32_MAX, "inputdimensions holds ", width);
    total = total + width;
  }
  return total;
}

void infer_feature_vectorizer(ShapeContext& context) {
  const Dims* first = context.shape(0);
  const Dim rows = !first ? context.unknown_dim() : first->size() > 1 ? first->front() : 1;
  context.set_output(0, DataType::kFloat,
                     Dims{rows, total_width(context.attributes().get_ints("inputdimensions"))});
}

/// Lays the inputs' rows side by side, each cut or padded with zeros to its stated width.
void run_feature_vectorizer(KernelContext& context) {
  const Shape widths = context.attributes().get_ints("inputdimensions");
  require(widths.size() == context.input_count(), "inputdimensions must have ",
          context.input_count(), " elements");
  const auto rows_of = [](const Tensor& x) { return x.rank() > 1 ? x.dim(0) : 1; };
  const int64_t rows = rows_of(context.input(0));
  Tensor y = Tensor::zeros(DataType::kFloat, {rows, *total_width(widths).constant()});
  for (int64_t i = 0, column = 0; i < std::ssize(widths); column += widths[i++]) {
    const Tensor x = context.input(i).cast(DataType::kFloat);
    require(rows_of(x) == rows, "input ", i, " must have ", rows, " rows, but has shape ",
            x.shape());
    for (int64_t row = 0; row < rows && x.size() > 0; ++row) {
      const int64_t width = x.size() / rows;
      std::copy_n(x.data<float>() + row * width, std::min(width, widths[i]),
                  y.mutable_data<float>() + row * y.dim(1) + column);
    }
  }
  context.set_output(0, y);
}

const OperatorFamily kFamily{
    {"Scaler", infer_floats_like_input, run_scaler, Role::kFloatOnly, Precision::kAny, kMlDomain},
    {"Normalizer", infer_floats_like_input, run_normalizer, Role::kFloatOnly, Precision::kAny,
     kMlDomain},
    {"Imputer", infer_like_input, run_imputer, Role::kSelects, Precision::kAny, kMlDomain},
    {"Binarizer", infer_like_input, run_binarizer, Role::kSelects, Precision::kAny, kMlDomain},
    {"ArrayFeatureExtractor", infer_array_feature_extractor, run_array_feature_extractor,
     Role::kFloatOnly, Precision::kAny, kMlDomain},
    {"FeatureVectorizer", infer_feature_vectorizer, run_feature_vectorizer, Role::kFloatOnly,
     Precision::kAny, kMlDomain},
};

}  // namespace
}  // namespace onnxquant
