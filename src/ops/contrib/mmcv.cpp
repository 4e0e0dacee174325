// The operators that OpenMMLab's exporters write where ONNX once had none.
#include "core/operands.h"
#include "onnxquant/ops/decomposition.h"

namespace onnxquant {
namespace {

std::string numbered(const Attributes& attributes, std::string_view attribute,
                     std::initializer_list<const char*> names) {
  const int64_t number = attributes.get_int(attribute, 0);
  require<UnsupportedError>(number >= 0 && number < std::ssize(names), "unknown ", attribute, ' ',
                            number);
  return names.begin()[number];
}

void build_grid_sampler(NodeBuilder& build) {
  const Attributes& given = build.attributes();
  build.set_output(
      0, build.main_op(
             "GridSample", {build.input(0), build.input(1)},
             {{"mode", numbered(given, "interpolation_mode", {"linear", "nearest", "cubic"})},
              {"padding_mode", numbered(given, "padding_mode", {"zeros", "border", "reflection"})},
              {"align_corners", given.get_int("align_corners", 0)}}));
}

void build_roi_align(NodeBuilder& build) {
  Attributes attributes = build.attributes();
  // Its max mode is not ONNX's, which takes the largest of the weighted corners.
  choice_index(attributes, "mode", {"avg"});
  const bool is_aligned = attributes.get_int("aligned", 1);
  attributes.erase("aligned");
  attributes.set("coordinate_transformation_mode", is_aligned ? "half_pixel" : "output_half_pixel");
  Value* images = build.op("Gather", {build.input(1), build.integer(0)}, {{"axis", int64_t{1}}});
  build.set_output(0, build.main_op("RoiAlign",
                                    {build.input(0), build.slice(build.input(1), 1, 1, 5),
                                     build.cast(images, DataType::kInt64)},
                                    attributes));
}

void build_deform_conv(NodeBuilder& build, Value* weights, Value* bias, Value* mask) {
  const Attributes& given = build.attributes();
  const std::vector<int64_t> padding = given.get_ints("padding", {0, 0});
  require(padding.size() == 2, "padding must have 2 elements");
  // Older exporters spell the attribute out.
  const int64_t offset_groups =
      given.get_int("deform_groups", given.get_int("deformable_groups", 1));
  build.set_output(
      0, build.main_op("DeformConv", {build.input(0), weights, build.input(1), bias, mask},
                       {{"strides", given.get_ints("stride", {1, 1})},
                        {"dilations", given.get_ints("dilation", {1, 1})},
                        {"pads", std::vector{padding[0], padding[1], padding[0], padding[1]}},
                        {"group", given.get_int("groups", 1)},
                        {"offset_group", offset_groups}}));
}

void build_plain_deform_conv(NodeBuilder& build) {
  build_deform_conv(build, build.input(2), nullptr, nullptr);
}

void build_modulated_deform_conv(NodeBuilder& build) {
  build_deform_conv(build, build.input(3), build.optional_input(4), build.input(2));
}

constexpr int kOpset = 20;

const DecomposedFamily kFamily{
    {"mmcv", "grid_sampler", build_grid_sampler, kOpset},
    {"mmcv", "MMCVRoiAlign", build_roi_align, kOpset},
    {"mmcv", "MMCVDeformConv2d", build_plain_deform_conv, kOpset},
    {"mmcv", "MMCVModulatedDeformConv2d", build_modulated_deform_conv, kOpset},
    {"mmdeploy", "grid_sampler", build_grid_sampler, kOpset},
    {"mmdeploy", "MMCVModulatedDeformConv2d", build_modulated_deform_conv, kOpset},
};

}  // namespace
}  // namespace onnxquant
