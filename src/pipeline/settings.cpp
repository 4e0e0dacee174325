#include "onnxquant/pipeline/settings.h"

#include <algorithm>
#include <array>

#include "onnxquant/pipeline/setting_values.h"
#include "onnxquant/quant/targets/targets.h"
#include "onnxquant/report/report_file.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

using enum Setting::Kind;
using enum Setting::Group;
using Text = std::string_view;

std::vector<float> parse_channel_numbers(Text text) {
  std::vector<float> numbers = parse_numbers(text);
  // Two numbers are nearly always one with a decimal comma.
  require<UsageError>(
      numbers.size() == 1 || numbers.size() == 3 || numbers.size() == 4,
      "expected one number, or one for each channel as in 0.485,0.456,0.406, but got ",
      quote(text));
  return numbers;
}

constexpr auto kSettings = std::to_array<Setting>({
    {"calib", kPath, kSamples, "PATH", "A folder or one file: npz, npy, pb, PNG or JPEG",
     [](Settings& s, Text text) { s.request.samples.path = text; }},
    {"samples", kValue, kSamples, "N", "Use at most N samples, spread evenly over the data",
     [](Settings& s, Text text) {
       s.request.samples.limit = parse_integer(text, 1, 1'000'000'000);
     }},

    {"mean", kValue, kImages, "R,G,B", "An image becomes (pixel / 255 - mean) / std",
     [](Settings& s, Text text) { s.request.samples.image.mean = parse_channel_numbers(text); }},
    {"std", kValue, kImages, "R,G,B", "One number, or one for each channel, like --mean",
     [](Settings& s, Text text) {
       s.request.samples.image.std = parse_channel_numbers(text);
       require<UsageError>(std::ranges::count(s.request.samples.image.std, 0.0F) == 0,
                           "pixels cannot be divided by 0");
     }},
    {"resize", kValue, kImages, "MODE", "stretch (default), crop or letterbox",
     [](Settings& s, Text text) {
       s.request.samples.image.resize =
           parse_choice<ResizeMode>(text, {{"stretch", ResizeMode::kStretch},
                                           {"crop", ResizeMode::kCrop},
                                           {"letterbox", ResizeMode::kLetterbox}});
     }},
    {"size", kValue, kImages, "HxW", "For a model that does not state its image size",
     [](Settings& s, Text text) {
       const auto [height, width] = parse_pair(text, 'x', "height x width, as in 480x640");
       s.request.samples.image.size = ImageSize{height, width};
     }},
    {"bgr", kSwitch, kImages, "", "Blue first, as OpenCV has it",
     [](Settings& s, Text text) { s.request.samples.image.bgr = parse_switch(text); }},

    {"target", kValue, kNodes, "NAME", "onnxruntime (default), openvino or tensorrt",
     [](Settings& s, Text text) {
       s.request.quant.target = target_for({.target = std::string(text)}).name;
     }},
    {"prefer", kValue, kNodes, "GOAL",
     "speed (default) leaves float what would be slower as integer; size does not",
     [](Settings& s, Text text) {
       s.request.quant.prefer = parse_choice<Preference>(
           text, {{"speed", Preference::kSpeed}, {"size", Preference::kSize}});
     }},
    {"exclude", kRepeated, kNodes, "PATTERN",
     "Keep float: a node name, a glob, op:Type or a module path",
     [](Settings& s, Text text) { s.request.quant.exclude.emplace_back(text); }},
    {"include", kRepeated, kNodes, "PATTERN", "Quantize only these; --exclude wins",
     [](Settings& s, Text text) { s.request.quant.include.emplace_back(text); }},
    {"allow-unmatched", kSwitch, kNodes, "", "A pattern that selects nothing is only a warning",
     [](Settings& s, Text text) { s.request.quant.allow_unmatched = parse_switch(text); }},
    {"weights", kValue, kNodes, "TYPE", "int8 (default) or uint8",
     [](Settings& s, Text text) {
       s.request.quant.weights =
           parse_choice<DataType>(text, {{"int8", DataType::kInt8}, {"uint8", DataType::kUint8}});
     }},
    {"per-channel", kSwitch, kNodes, "", "A weight scale for each output channel (default)",
     [](Settings& s, Text text) { s.request.quant.per_channel = parse_switch(text); }},
    {"per-tensor", kSwitch, kNodes, "", "One scale for each weight tensor",
     [](Settings& s, Text text) { s.request.quant.per_channel = !parse_switch(text); }},
    {"reduce-range", kSwitch, kNodes, "", "7-bit weights; the default is already safe on any CPU",
     [](Settings& s, Text text) { s.request.quant.reduce_range = parse_switch(text); }},

    {"stats", kPath, kCalibration, "FILE", "From calibrate or merge, beside or instead of --calib",
     [](Settings& s, Text text) { s.request.statistics = text; }},
    {"method", kValue, kCalibration, "NAME", "auto (default), minmax, entropy, percentile or mse",
     [](Settings& s, Text text) { s.request.quant.ranges.method = parse_method(text); }},
    {"percentile", kValue, kCalibration, "P", "For --method percentile (default 99.999)",
     [](Settings& s, Text text) {
       const double percentile = parse_number(text);
       require<UsageError>(percentile > 50 && percentile <= 100,
                           "expected a percentage above 50 and at most 100, but got ", quote(text));
       s.request.quant.ranges.percentile = percentile;
     }},
    {"effort", kValue, kCalibration, "LEVEL",
     "fast (one pass, no tuning, no verification), default or best",
     [](Settings& s, Text text) { s.request.quant.effort = parse_effort(text); }},
    {"keep-sqnr", kValue, kCalibration, "DB", "Leave the fewest layers float that reach this",
     [](Settings& s, Text text) { s.request.quant.keep_sqnr_db = parse_number(text); }},
    {"activations", kValue, kCalibration, "TYPE", "uint8 or int8, where the target has a choice",
     [](Settings& s, Text text) {
       s.request.quant.activations =
           parse_choice<DataType>(text, {{"uint8", DataType::kUint8}, {"int8", DataType::kInt8}});
     }},
    {"float-type", kValue, kCalibration, "TYPE", "fp32 or fp16, for what is not quantized",
     [](Settings& s, Text text) {
       s.request.quant.float_type =
           parse_choice<DataType>(text, {{"fp32", DataType::kFloat}, {"fp16", DataType::kFloat16}});
     }},

    {"min-sqnr", kValue, kEvidence, "DB",
     "Exit 3, and write no model, if an output is below this or cannot be verified",
     [](Settings& s, Text text) { s.request.min_sqnr_db = parse_number(text); }},

    {"report", kRepeatedPath, kOutput, "FILE", "Write a .json or .html report",
     [](Settings& s, Text text) {
       check_report_name(text);
       s.reports.emplace_back(text);
     }},
    {"external-data", kSwitch, kNodes, "", "Put the weights in a file beside the model",
     [](Settings& s, Text text) { s.request.save.external_data = parse_switch(text); }},

    {"threads", kValue, kResources, "N", "Default: every core",
     [](Settings& s, Text text) { s.threads = static_cast<int>(parse_integer(text, 0, 1024)); }},
});

}  // namespace

std::span<const Setting> all_settings() { return kSettings; }

const Setting* find_setting(std::string_view name) {
  const auto* found = std::ranges::find(kSettings, name, &Setting::name);
  return found == kSettings.end() ? nullptr : found;
}

}  // namespace onnxquant
