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

/// Lines up the second operand with `axis` of the first, rather than with its end.
void align_operand(const Upgrade& upgrade, int64_t axis) {
  Value* shape = upgrade.op("Shape", {upgrade.input(1)});
  Value* end = upgrade.op("Add", {upgrade.ints("axis", {axis}), upgrade.op("Shape", {shape})});
  Value* rank = upgrade.op("Shape", {upgrade.op("Shape", {upgrade.input()})});
  Value* missing = upgrade.op("Sub", {upgrade.op("Max", {rank, end}), end});
  Value* ones = upgrade.op("ConstantOfShape", {missing}, {{"value", Tensor::vector(Ints{1})}});
  Value* padded = upgrade.op("Concat", {shape, ones}, {{"axis", int64_t{0}}});
  upgrade.node.set_input(1, upgrade.op("Reshape", {upgrade.input(1), padded}));
}

void align_broadcast(const Upgrade& upgrade) {
  const int64_t axis = upgrade.attributes.get_int("axis", -1);
  if (axis >= 0 && upgrade.attributes.get_int("broadcast", 0)) align_operand(upgrade, axis);
  upgrade.attributes.erase("axis");
  upgrade.attributes.erase("broadcast");
}

/// A vector of slopes went with the channels.
void align_slopes(const Upgrade& upgrade) {
  const Value& slopes = *upgrade.input(1);
  const bool is_vector = slopes.constant()
                             ? slopes.constant()->rank() == 1
                             : slopes.declared.shape && slopes.declared.shape->size() == 1;
  if (is_vector) align_operand(upgrade, 1);
}

void keep_selu_defaults(const Upgrade& upgrade) {
  upgrade.attributes.set("alpha", upgrade.attributes.get_float("alpha", 1.6732F));
  upgrade.attributes.set("gamma", upgrade.attributes.get_float("gamma", 1.0507F));
}

void list_upsample_scales(const Upgrade& upgrade) {
  Attributes& attributes = upgrade.attributes;
  if (attributes.has("scales")) return;
  attributes.set("scales", std::vector<float>{1, 1, attributes.get_float("height_scale", 1),
                                              attributes.get_float("width_scale", 1)});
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

/// ONNX Runtime fills the mask with zeros before opset 12, and with ones from then on.
void keep_mask(const Upgrade& upgrade, const Tensor& zero) {
  if (!upgrade.node.output(1) || upgrade.node.output(1)->uses().empty()) return;
  Node& fill = upgrade.supersede_output(1, "unused", "ConstantOfShape", {{"value", zero}});
  fill.set_input(0, upgrade.op("Shape", {upgrade.input()}));
}

/// The mask had the type of the data.
void keep_float_mask(const Upgrade& upgrade) {
  keep_mask(upgrade, Tensor::zeros(upgrade.float_type, {1}));
}

void drop_ratio(const Upgrade& upgrade) {
  keep_mask(upgrade, Tensor::zeros(DataType::kBool, {1}));
  upgrade.attributes.erase("ratio");
}

void slice_attributes_to_inputs(const Upgrade& upgrade) {
  upgrade.ints_to_input("starts", 1);
  upgrade.ints_to_input("ends", 2);
  upgrade.optional_ints_to_input("axes", 3);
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
  for (const size_t index : {1, 2, 3}) {
    const Tensor* tensor = upgrade.node.constant_input(index);
    if (tensor && tensor->size() == 0) upgrade.node.set_input(index, nullptr);
  }
}

/// These worked on everything from `axis` on. prepare() undoes the flattening where that is only
/// the last axis, and raises the opset if the Reshape still needs allowzero.
void flatten_around(const Upgrade& upgrade) {
  Node& node = upgrade.node;
  const int64_t axis = upgrade.attributes.get_int("axis", 1);
  if (axis == -1 || !node.output()) return;
  Value* data = upgrade.input();
  node.set_input(0, upgrade.op("Flatten", {data}, {{"axis", axis}}));
  Value* shape = upgrade.op("Shape", {data});
  upgrade.attributes.erase("axis");
  upgrade.supersede_output(0, "flat", "Reshape", {{"allowzero", int64_t{1}}})
      .set_inputs({node.output(), shape});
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
      {6, {"Selu"}, keep_selu_defaults},
      {7, {}, drop_attributes_of_training},
      {7, {"PRelu"}, align_slopes},
      {7, {"Upsample"}, list_upsample_scales},
      {7,
       {"Add", "And", "Div", "Equal", "Gemm", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor"},
       align_broadcast},
      {9, {"BatchNormalization"}, drop_spatial},
      {9, {"Scan"}, nest_scan},
      {9, {"Upsample"}, scales_to_input},
      {10, {"Dropout"}, keep_float_mask},
      {10, {"Slice"}, slice_attributes_to_inputs},
      {10, {"TopK"}, k_to_input},
      {11, {"Clip"}, bounds_to_inputs},
      {11, {"Pad"}, pads_to_inputs},
      {11, {"Resize", "Upsample"}, modernize_resize},
      {11, {"Scatter"}, [](U u) { u.node.op_type = "ScatterElements"; }},
      {12, {"Dropout"}, drop_ratio},
      {13, {"Hardmax", "LogSoftmax", "Softmax"}, flatten_around},
      {13, {"ReduceSum", "Squeeze"}, [](U u) { u.optional_ints_to_input("axes", 1); }},
      {13, {"Unsqueeze"}, [](U u) { u.ints_to_input("axes", 1); }},
      {13, {"Resize"}, omit_empty_inputs},
      {13, {"Split"}, [](U u) { u.optional_ints_to_input("split", 1); }},
  };
  return kRules;
}

}  // namespace onnxquant
