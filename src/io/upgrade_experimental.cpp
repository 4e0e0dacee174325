// The experimental operators of early ONNX, which runtimes accept only before opset 10.
#include <algorithm>

#include "onnxquant/support/error.h"
#include "upgrade.h"

namespace onnxquant {
namespace {

using Ints = std::vector<int64_t>;

void normalize_over_axes(const Upgrade& upgrade) {
  const Ints axes =
      upgrade.attributes.get_int("across_channels", 0) ? Ints{0, 1, 2, 3} : Ints{0, 2, 3};
  if (upgrade.attributes.get_int("normalize_variance", 1)) {
    upgrade.attributes = {{"axes", axes}};
  } else {
    upgrade.become(
        "Sub", {upgrade.input(), upgrade.op("ReduceMean", {upgrade.input()}, {{"axes", axes}})});
  }
}

Value* times_attribute(const Upgrade& upgrade, Value* value, std::string_view name) {
  return upgrade.op("Mul", {value, upgrade.floats(name, {upgrade.attributes.get_float(name, 1)})});
}

void expand_affine(const Upgrade& upgrade) {
  Value* beta = upgrade.floats("beta", {upgrade.attributes.get_float("beta", 0)});
  upgrade.become("Add", {times_attribute(upgrade, upgrade.input(), "alpha"), beta});
}

void expand_image_scaler(const Upgrade& upgrade) {
  const std::vector<float> bias = upgrade.attributes.get_floats("bias", {0});
  Value* offsets = upgrade.floats("bias", bias, {std::ssize(bias), 1, 1});
  upgrade.become("Add", {times_attribute(upgrade, upgrade.input(), "scale"), offsets});
}

/// alpha * f(beta * x).
void expand_scaled_activation(const Upgrade& upgrade) {
  const char* function = upgrade.node.is("ScaledTanh") ? "Tanh" : "Softplus";
  Value* activated = upgrade.op(function, {times_attribute(upgrade, upgrade.input(), "beta")});
  Value* alpha = upgrade.floats("alpha", {upgrade.attributes.get_float("alpha", 1)});
  upgrade.become("Mul", {activated, alpha});
}

void expand_crop(const Upgrade& upgrade) {
  const Ints border = upgrade.attributes.get_ints("border");  // left, top, right, bottom
  const Ints size = upgrade.attributes.get_ints("scale");
  require(border.size() == 4 && (size.empty() || size.size() == 2), "its attributes are not valid");
  const auto end_of = [&](int axis) {
    const int64_t before = std::clamp<int64_t>(border[1 - axis], 0, INT32_MAX);
    if (!size.empty()) return before + std::clamp<int64_t>(size[axis], 0, INT32_MAX);
    return border[3 - axis] > 0 ? -border[3 - axis] : INT64_MAX;
  };
  upgrade.become("Slice",
                 {upgrade.input(), upgrade.ints("starts", {border[1], border[0]}),
                  upgrade.ints("ends", {end_of(0), end_of(1)}), upgrade.ints("axes", {2, 3})});
}

void expand_scale(const Upgrade& upgrade) {
  Value* scale = upgrade.floats("scale", {upgrade.attributes.get_float("scale", 1)});
  upgrade.become("Mul", {upgrade.input(), scale});
}

/// The shape of a fill is an attribute, or else an input or that input's shape.
Value* shape_to_fill(const Upgrade& upgrade) {
  if (!upgrade.node.input(0)) return upgrade.ints("shape", upgrade.attributes.get_ints("shape"));
  Value* shape =
      upgrade.attributes.get_int("input_as_shape", 0)
          ? upgrade.op("Cast", {upgrade.input()}, {{"to", static_cast<int64_t>(DataType::kInt64)}})
          : upgrade.op("Shape", {upgrade.input()});
  const Ints extra = upgrade.attributes.get_ints("extra_shape");
  if (extra.empty()) return shape;
  return upgrade.op("Concat", {shape, upgrade.ints("extra_shape", extra)}, {{"axis", int64_t{0}}});
}

void expand_constant_fill(const Upgrade& upgrade) {
  const auto type = static_cast<DataType>(upgrade.attributes.get_int("dtype", 1));
  const Tensor value = Tensor::vector<float>({upgrade.attributes.get_float("value", 0)}).cast(type);
  upgrade.become("ConstantOfShape", {shape_to_fill(upgrade)});
  upgrade.attributes.set("value", value);
}

void expand_given_tensor_fill(const Upgrade& upgrade) {
  const std::vector<float> values = upgrade.attributes.get_floats("values");
  Value* flat = upgrade.floats("values", values, {std::ssize(values)});
  upgrade.become("Reshape", {flat, shape_to_fill(upgrade)});
}

}  // namespace

std::span<const UpgradeRule> rules_for_experimental_operators() {
  static const UpgradeRule kRules[] = {
      {9, {"MeanVarianceNormalization"}, normalize_over_axes},
      {10, {"Affine"}, expand_affine},
      {10, {"ConstantFill"}, expand_constant_fill},
      {10, {"Crop"}, expand_crop},
      {10, {"DynamicSlice"}, [](const Upgrade& upgrade) { upgrade.node.op_type = "Slice"; }},
      {10, {"GivenTensorFill"}, expand_given_tensor_fill},
      {10, {"ImageScaler"}, expand_image_scaler},
      {10, {"ParametricSoftplus", "ScaledTanh"}, expand_scaled_activation},
      {10, {"Scale"}, expand_scale},
  };
  return kRules;
}

}  // namespace onnxquant
