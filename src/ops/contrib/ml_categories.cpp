// The operators of ai.onnx.ml that look each element up in a list of categories.
#include <cmath>
#include <map>
#include <numeric>

#include "core/index_offsets.h"
#include "core/operands.h"
#include "onnxquant/ops/strides.h"

namespace onnxquant {
namespace {

template <class Key, class Keys>
std::vector<int64_t> find_each(const Keys& elements, const Keys& keys) {
  // NaN is a key like any other, and comes last.
  const auto is_less = [](const Key& a, const Key& b) {
    if constexpr (std::is_floating_point_v<Key>) return a < b || (!std::isnan(a) && std::isnan(b));
    return a < b;
  };
  std::map<Key, int64_t, decltype(is_less)> places;
  for (const auto& key : keys) {
    // The standard and ONNX Runtime disagree about which of the two counts.
    require<UnsupportedError>(places.emplace(key, places.size()).second, "a key is listed twice");
  }
  std::vector<int64_t> result;
  for (const auto& element : elements) {
    const auto found = places.find(element);
    result.push_back(found == places.end() ? keys.size() : found->second);
  }
  return result;
}

/// Each element's place among the keys, or the number of keys if it is not there.
std::vector<int64_t> places_among(const Tensor& x, const Tensor& keys) {
  require(x.type() == keys.type(), "the input is ", x.type(), ", but the keys are ", keys.type());
  if (x.type() == DataType::kString)
    return find_each<std::string_view>(x.strings(), keys.strings());
  if (is_integer(x.type())) return find_each<int64_t>(x.to_ints(), keys.to_ints());
  return find_each<double>(x.cast(DataType::kDouble).values<double>(),
                           keys.cast(DataType::kDouble).values<double>());
}

Tensor text_vector(std::vector<std::string> strings) {
  const Shape shape{std::ssize(strings)};
  return Tensor::of_strings(shape, std::move(strings));
}

/// Whichever of NAME_tensor, NAME_strings, NAME_floats and NAME_int64s the node has.
Tensor listed(const Attributes& attributes, std::string_view name) {
  if (attributes.has(cat(name, "_tensor"))) return attributes.get_tensor(cat(name, "_tensor"));
  if (attributes.has(cat(name, "_strings")))
    return text_vector(attributes.get_strings(cat(name, "_strings")));
  if (attributes.has(cat(name, "_floats")))
    return Tensor::vector(attributes.get_floats(cat(name, "_floats")));
  require(attributes.has(cat(name, "_int64s")), "it lists no ", name);
  return Tensor::vector(attributes.get_ints(cat(name, "_int64s")));
}

struct Mapping {
  Tensor keys, values;
};

/// CategoryMapper and the first LabelEncoder map either way, by the type of their input.
Mapping mapping_of(const Node& node, DataType input) {
  const Attributes& attributes = node.attributes;
  const bool is_encoder = node.op_type == "LabelEncoder";
  if (is_encoder && node.opset() > 1)
    return {listed(attributes, "keys"), listed(attributes, "values")};
  require<UnsupportedError>(input != DataType::kUndefined, "the input's type is unknown");
  const Tensor names = listed(attributes, is_encoder ? "classes" : "cats");
  std::vector<int64_t> places(names.size());
  std::iota(places.begin(), places.end(), 0);
  const Tensor numbers = Tensor::vector(is_encoder ? places : attributes.get_ints("cats_int64s"));
  return input == DataType::kString ? Mapping{names, numbers} : Mapping{numbers, names};
}

Tensor default_value(const Attributes& attributes, DataType type) {
  if (attributes.has("default_tensor"))
    return attributes.get_tensor("default_tensor").reshaped({1});
  if (type == DataType::kString)
    return text_vector({attributes.get_string("default_string", "_Unused")});
  const Tensor number = is_floating(type)
                            ? Tensor::scalar(attributes.get_float("default_float", -0.0F))
                            : Tensor::scalar(attributes.get_int("default_int64", -1));
  return number.cast(type).reshaped({1});
}

void infer_mapping(ShapeContext& context) {
  context.set_output(0, mapping_of(context.node(), context.input(0).element).values.type(),
                     context.input(0).shape);
}

void run_mapping(KernelContext& context) {
  const Tensor& x = context.input(0);
  const auto [keys, values] = mapping_of(context.node(), x.type());
  require_shape(values, {keys.size()}, "the list of values");
  const Tensor choices =
      concatenate({values, default_value(context.attributes(), values.type())}, 0);
  std::vector<int64_t> places = places_among(x, keys);
  // ONNX Runtime finds NaN among the keys only since version 4.
  if (context.opset() < 4 && x.type() == DataType::kFloat) {
    for (int64_t i = 0; i < x.size(); ++i) {
      if (std::isnan(x.data<float>()[i])) places[i] = keys.size();
    }
  }
  context.set_output(0, take(choices, 0, std::move(places), x.shape()));
}

void infer_one_hot_encoder(ShapeContext& context) {
  std::optional<Dims> shape = context.input(0).shape;
  if (shape) shape->emplace_back(listed(context.attributes(), "cats").size());
  context.set_output(0, DataType::kFloat, std::move(shape));
}

void run_one_hot_encoder(KernelContext& context) {
  const Tensor& x = context.input(0);
  const Tensor categories = listed(context.attributes(), "cats");
  const std::vector<int64_t> places =
      places_among(x.type() == DataType::kString ? x : x.cast(DataType::kInt64), categories);
  Shape shape = x.shape();
  shape.push_back(categories.size());
  Tensor y = Tensor::zeros(DataType::kFloat, shape);
  const bool allows_unknown = context.attributes().get_int("zeros", 1);
  for (int64_t i = 0; i < x.size(); ++i) {
    const bool is_known = places[i] < categories.size();
    require(is_known || allows_unknown, "element ", i, " is of no listed category");
    if (is_known) y.mutable_data<float>()[i * categories.size() + places[i]] = 1;
  }
  context.set_output(0, y);
}

const OperatorFamily kFamily{
    {"LabelEncoder", infer_mapping, run_mapping, Role::kSelects, Precision::kAny, kMlDomain},
    {"CategoryMapper", infer_mapping, run_mapping, Role::kFloatOnly, Precision::kAny, kMlDomain},
    {"OneHotEncoder", infer_one_hot_encoder, run_one_hot_encoder, Role::kSelects, Precision::kAny,
     kMlDomain},
};

}  // namespace
}  // namespace onnxquant
