// How operators changed after opset 13.
#include "onnxquant/support/error.h"
#include "upgrade.h"

namespace onnxquant {
namespace {

void refuse_training_outputs(const Upgrade& upgrade) {
  require(upgrade.node.outputs().size() == 1, "it is in training mode; export for inference");
}

void keep_roi_coordinates(const Upgrade& upgrade) {
  upgrade.attributes.set("coordinate_transformation_mode", "output_half_pixel");
}

void state_split(const Upgrade& upgrade) {
  if (upgrade.node.input(1)) return;
  upgrade.node.set_inputs({upgrade.input()});
  upgrade.attributes.set("num_outputs", std::ssize(upgrade.node.outputs()));
}

void dft_axis_to_input(const Upgrade& upgrade) {
  const int64_t axis = upgrade.attributes.get_int("axis", 1);
  upgrade.node.set_input(2, upgrade.constant("axis", Tensor::scalar(axis)));
  upgrade.attributes.erase("axis");
}

void rename_sampling_mode(const Upgrade& upgrade) {
  const std::string mode = upgrade.attributes.get_string("mode", "");
  if (mode == "bilinear" || mode == "bicubic") upgrade.attributes.set("mode", mode.substr(2));
}

/// The scale and bias were given for each group.
void repeat_for_each_channel(const Upgrade& upgrade) {
  Value* channels =
      upgrade.op("Shape", {upgrade.input()}, {{"start", int64_t{1}}, {"end", int64_t{2}}});
  Value* groups = upgrade.ints("groups", {upgrade.attributes.get_int("num_groups")});
  Value* group_size = upgrade.op("Div", {channels, groups});
  for (const size_t index : {1, 2}) {
    Value* column = upgrade.op("Reshape", {upgrade.input(index), upgrade.ints("column", {-1, 1})});
    Value* repeated = upgrade.op("Expand", {column, group_size});
    upgrade.node.set_input(index, upgrade.op("Reshape", {repeated, channels}));
  }
}

}  // namespace

std::span<const UpgradeRule> rules_for_new_opsets() {
  static const UpgradeRule kRules[] = {
      {14, {"BatchNormalization"}, refuse_training_outputs},
      {16, {"RoiAlign"}, keep_roi_coordinates},
      {18,
       {"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean",
        "ReduceMin", "ReduceProd", "ReduceSumSquare"},
       [](const Upgrade& upgrade) { upgrade.optional_ints_to_input("axes", 1); }},
      {18, {"Split"}, state_split},
      {20, {"DFT"}, dft_axis_to_input},
      {20, {"GridSample"}, rename_sampling_mode},
      {21, {"GroupNormalization"}, repeat_for_each_channel},
  };
  return kRules;
}

}  // namespace onnxquant
