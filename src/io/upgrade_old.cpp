// How operators changed up to opset 13. Where the standard is vague, ONNX Runtime is the guide.
#include <algorithm>

#include "onnxquant/support/error.h"
#include "upgrade.h"

namespace onnxquant {
namespace {

using Ints = std::vector<int64_t>;

void refuse(const Upgrade& /*upgrade*/) {
  fail("this form of the operator is too old; export the model again with a later opset");
}

void drop_attributes_of_training(const Upgrade& upgrade) {
  for (const char* name : {"consumed_inputs", "is_test", "output_sequence"}) {
    upgrade.attributes.erase(name);
  }
}

void rename_paddings(const Upgrade& upgrade) {
  upgrade.attributes.set("pads", upgrade.attributes.get_ints("paddings"));
  upgrade.attributes.erase("paddings");
}

/// The second operand used to line up with `axis` of the first, rather than with its end.
void align_broadcast(const Upgrade& upgrade) {
  if (upgrade.attributes.has("axis") && upgrade.attributes.get_int("broadcast", 0)) {
    Value* shape = upgrade.op("Shape", {upgrade.input(1)});
    Value* axis = upgrade.ints("axis", {upgrade.attributes.get_int("axis")});
    Value* end = upgrade.op("Add", {axis, upgrade.op("Shape", {shape})});
    Value* rank = upgrade.op("Shape", {upgrade.op("Shape", {upgrade.input()})});
    Value* ones = upgrade.op("ConstantOfShape", {upgrade.op("Sub", {rank, end})},
                             {{"value", Tensor::vector(Ints{1})}});
    Value* padded = upgrade.op("Concat", {shape, ones}, {{"axis", int64_t{0}}});
    upgrade.node.set_input(1, upgrade.op("Reshape", {upgrade.input(1), padded}));
  }
  upgrade.attributes.erase("axis");
  upgrade.attributes.erase("broadcast");
}

/// With spatial=0 there are statistics for each element of a sample, not for each channel.
void drop_spatial(const Upgrade& upgrade) {
  const Tensor* scale = upgrade.node.constant_input(1);
  const bool is_spatial = upgrade.attributes.get_int("spatial", 1) || (scale && scale->rank() == 1);
  upgrade.attributes.erase("spatial");
  if (is_spatial) return;
  if (upgrade.node.outputs().size() != 1) refuse(upgrade);
  Value* epsilon = upgrade.floats("epsilon", {upgrade.attributes.get_float("epsilon", 1e-5F)});
  Value* deviation = upgrade.op("Sqrt", {upgrade.op("Add", {upgrade.input(4), epsilon})});
  Value* factor = upgrade.op("Div", {upgrade.input(1), deviation});
  Value* centred = upgrade.op("Sub", {upgrade.input(), upgrade.input(3)});
  upgrade.become("Add", {upgrade.op("Mul", {centred, factor}), upgrade.input(2)});
}

/// Scan used to have a batch axis. It becomes a Scan over that axis around the old node.
void nest_scan(const Upgrade& upgrade) {
  Node& scan = upgrade.node;
  if (scan.inputs().empty() || scan.input(0)) refuse(upgrade);
  const std::vector<Value*> batches(scan.inputs().begin() + 1, scan.inputs().end());
  Node& outer = scan.graph().add_node("Scan", batches, &scan);
  outer.attributes.set("num_scan_inputs", std::ssize(batches));
  Graph& body = outer.add_subgraph("body");
  body.move_node(scan, nullptr);
  scan.set_inputs({});
  for (size_t i = 0; i < batches.size(); ++i) scan.set_input(i, &body.add_input("sample"));
  for (Value* value : scan.outputs()) {
    if (!value) refuse(upgrade);
    value->hand_over_to(outer.add_output(value->name() + "_sample"));
    value->declared = {};
    body.add_output(*value, {value->name()});
  }
  if (upgrade.attributes.has("directions")) {
    upgrade.attributes.set("scan_input_directions", upgrade.attributes.get_ints("directions"));
    upgrade.attributes.erase("directions");
  }
}

void scales_to_input(const Upgrade& upgrade) {
  const Tensor scales = Tensor::vector(upgrade.attributes.get_floats("scales"));
  upgrade.node.set_input(1, upgrade.constant("scales", scales));
  upgrade.attributes.erase("scales");
}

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

void slice_attributes_to_inputs(const Upgrade& upgrade) {
  upgrade.ints_to_input("starts", 1);
  upgrade.ints_to_input("ends", 2);
  upgrade.ints_to_input("axes", 3);
}

void k_to_input(const Upgrade& upgrade) {
  upgrade.node.set_input(1, upgrade.ints("k", {upgrade.attributes.get_int("k")}));
  upgrade.attributes.erase("k");
}

void bounds_to_inputs(const Upgrade& upgrade) {
  upgrade.float_to_input("min", 1);
  upgrade.float_to_input("max", 2);
}

void pads_to_inputs(const Upgrade& upgrade) {
  upgrade.ints_to_input("pads", 1);
  if (upgrade.attributes.get_float("value", 0) == 0) upgrade.attributes.erase("value");
  upgrade.float_to_input("value", 2);
}

Attributes resize_attributes(std::string mode, std::string rounding) {
  return {{"mode", std::move(mode)},
          {"coordinate_transformation_mode", "asymmetric"},
          {"nearest_mode", std::move(rounding)}};
}

/// The old nearest mode rounds down along an axis that grows, and up along one that shrinks.
void modernize_resize(const Upgrade& upgrade) {
  const bool is_nearest = upgrade.attributes.get_string("mode", "nearest") == "nearest";
  Value* data = upgrade.input();
  Value* scales = upgrade.input(1);
  const bool may_shrink =
      !scales->constant() ||
      std::ranges::any_of(scales->constant()->to_floats(), [](float scale) { return scale < 1; });
  if (is_nearest && may_shrink && upgrade.node.is("Resize")) {
    Value* one = upgrade.constant("one", Tensor::scalar(1.0F));
    data = upgrade.op("Resize", {data, nullptr, upgrade.op("Min", {scales, one})},
                      resize_attributes("nearest", "ceil"));
    scales = upgrade.op("Max", {scales, one});
  }
  upgrade.become("Resize", {data, nullptr, scales});
  upgrade.attributes = resize_attributes(is_nearest ? "nearest" : "linear", "floor");
}

void omit_empty_inputs(const Upgrade& upgrade) {
  for (const size_t index : {1, 2}) {
    const Tensor* tensor = upgrade.node.constant_input(index);
    if (tensor && tensor->size() == 0) upgrade.node.set_input(index, nullptr);
  }
}

/// These worked on everything from `axis` on. prepare() undoes the flattening where that is only
/// the last axis.
void flatten_around(const Upgrade& upgrade) {
  Node& node = upgrade.node;
  const int64_t axis = upgrade.attributes.get_int("axis", 1);
  if (axis == -1 || !node.output()) return;
  Value* data = upgrade.input();
  node.set_input(0, upgrade.op("Flatten", {data}, {{"axis", axis}}));
  Value* shape = upgrade.op("Shape", {data});
  upgrade.attributes.erase("axis");
  Value& flat = *node.output();
  Value& result = node.graph().add_op("Reshape", {nullptr, shape}, flat.name() + "_flat",
                                      node.graph().after(node));
  flat.hand_over_to(result);
  flat.declared = {};
  result.producer()->set_input(0, &flat);
}

}  // namespace

std::span<const UpgradeRule> rules_for_old_opsets() {
  using U = const Upgrade&;
  static const UpgradeRule kRules[] = {
      {2, {"Pad"}, rename_paddings},
      {2, {"GlobalLpPool", "LpPool"}, refuse},
      {4, {"Concat"}, [](U u) { u.attributes.set("axis", u.attributes.get_int("axis", 1)); }},
      {5, {"Reshape"}, [](U u) { u.ints_to_input("shape", 1); }},
      {6, {"Cast", "Tile"}, refuse},
      {7, {}, drop_attributes_of_training},
      {7,
       {"Upsample"},
       [](U u) {
         if (!u.attributes.has("scales")) refuse(u);
       }},
      {7,
       {"Add", "And", "Div", "Equal", "Gemm", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor"},
       align_broadcast},
      {9, {"BatchNormalization"}, drop_spatial},
      {9, {"MeanVarianceNormalization"}, normalize_over_axes},
      {9, {"Scan"}, nest_scan},
      {9, {"Upsample"}, scales_to_input},
      {10, {"Slice"}, slice_attributes_to_inputs},
      {10, {"TopK"}, k_to_input},
      // Experimental operators, which runtimes accept only before opset 10.
      {10, {"Affine"}, expand_affine},
      {10, {"Crop"}, expand_crop},
      {10, {"DynamicSlice"}, [](U u) { u.node.op_type = "Slice"; }},
      {10, {"ImageScaler"}, expand_image_scaler},
      {10, {"ParametricSoftplus", "ScaledTanh"}, expand_scaled_activation},
      {11, {"Clip"}, bounds_to_inputs},
      {11, {"Pad"}, pads_to_inputs},
      {11, {"Resize", "Upsample"}, modernize_resize},
      {11, {"Scatter"}, [](U u) { u.node.op_type = "ScatterElements"; }},
      {12, {"Dropout"}, [](U u) { u.attributes.erase("ratio"); }},
      {13, {"Hardmax", "LogSoftmax", "Softmax"}, flatten_around},
      {13, {"ReduceSum", "Squeeze", "Unsqueeze"}, [](U u) { u.ints_to_input("axes", 1); }},
      {13, {"Resize"}, omit_empty_inputs},
      {13, {"Split"}, [](U u) { u.ints_to_input("split", 1); }},
  };
  return kRules;
}

}  // namespace onnxquant
