// Hugging Face's preprocessor_config.json. What a key means, and what a missing one stands for,
// depends on the class that the file names; the facts here are those of Transformers 4.57.
#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "image_recipe.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/limits.h"
#include "onnxquant/support/mapped_file.h"

namespace onnxquant {
namespace {

using Json = nlohmann::json;

/// What a size that is one number stands for.
enum class Number { kSquare, kShortSide, kUnknown };

struct Family {
  /// Each between spaces, without "ImageProcessor" or "FeatureExtractor".
  std::string_view classes;
  Number number;
  std::string_view defaults;
};

constexpr auto kFamilies = std::to_array<Family>({
    {" ViT Segformer ", Number::kSquare, "{}"},
    {" Blip Siglip DPT ", Number::kSquare, R"({"resample": 3})"},
    {" DeiT Beit ", Number::kSquare,
     R"({"resample": 3, "do_center_crop": true, "crop_size": 224})"},
    {" CLIP ChineseCLIP Bit ", Number::kShortSide,
     R"({"resample": 3, "do_center_crop": true, "crop_size": 224})"},
    {" MobileNetV1 MobileNetV2 ", Number::kShortSide,
     R"({"do_center_crop": true, "crop_size": 224})"},
    {" MobileViT ", Number::kShortSide,
     R"({"do_center_crop": true, "crop_size": 256, "do_normalize": false,
         "do_flip_channel_order": true})"},
    {" ConvNext ", Number::kShortSide, R"({"crop_pct": 0.875})"},
    {" Detr ConditionalDetr DeformableDetr ", Number::kShortSide, R"({"max_size": 1333})"},
    {" RTDetr ", Number::kShortSide, R"({"do_normalize": false})"},
});
constexpr Family kOtherFamily{"", Number::kUnknown, "{}"};
/// These take steps that no key of their files shows.
constexpr std::string_view kRefusedClasses = " EfficientNet Levit Perceiver PoolFormer Yolos ";

/// Keys that change no pixel, or that matter only with a switch that is refused.
constexpr std::string_view kIdleKeys =
    " _processor_class _valid_processor_keys data_format default_to_square device disable_grouping"
    " do_convert_annotations do_convert_rgb do_flip_channels do_reduce_labels "
    "feature_extractor_type"
    " format ignore_index image_processor_type image_seq_length input_data_format num_labels"
    " processor_class reduce_labels return_segmentation_masks return_tensors transformers_version ";

bool is_listed(std::string_view word, std::string_view list) {
  return list.find(cat(' ', word, ' ')) != list.npos;
}

/// An object whose keys are struck off as they are read, so that none is overlooked.
class Keys {
 public:
  explicit Keys(Json object) : object_(std::move(object)) {}

  /// Null if it is absent.
  Json take(const std::string& key) {
    Json value = object_.value(key, Json());
    object_.erase(key);
    return value;
  }

  bool take_switch(const std::string& key, bool absent) {
    const Json value = take(key);
    require(value.is_null() || value.is_boolean(), quote(key), " must be true or false");
    return value.is_null() ? absent : value.get<bool>();
  }

  double take_number(const std::string& key, double absent, double least, double most) {
    const Json value = take(key);
    if (value.is_null()) return absent;
    require(value.is_number() && value >= least && value <= most, quote(key),
            " must be a number from ", least, " to ", most);
    return value.get<double>();
  }

  int64_t take_pixels(const std::string& key, double absent = 0) {
    return static_cast<int64_t>(take_number(key, absent, 1, 1 << 20));
  }

  std::vector<float> take_channels(const std::string& key) {
    Json values = take(key);
    if (values.is_number()) values = Json::array({values});
    require(values.is_array() && !values.empty() && std::ranges::all_of(values, &Json::is_number),
            quote(key), " must be given, as a number for each channel");
    return values.get<std::vector<float>>();
  }

  void refuse_the_rest() const {
    for (const auto& [key, value] : object_.items()) {
      require(value.is_null() || value == false || is_listed(key, kIdleKeys), quote(key),
              " asks for a step that onnxquant does not have");
    }
  }

 private:
  Json object_;
};

/// A size in its modern form, an object.
Keys take_size(Keys& keys, const std::string& key, Number number) {
  const Json size = keys.take(key);
  if (size.is_object()) return Keys(size);
  if (size.is_array() && size.size() == 2) return Keys({{"height", size[0]}, {"width", size[1]}});
  require(size.is_number(), quote(key), " must be given, as a number or an object");
  require(number != Number::kUnknown, "for this class, it is not known whether ", quote(key),
          " means a square or the short side");
  if (number == Number::kSquare) return Keys({{"height", size}, {"width", size}});
  return Keys(Json{{"shortest_edge", size}, {"longest_edge", keys.take("max_size")}});
}

ImageSize take_height_and_width(Keys& size) {
  const ImageSize sides{size.take_pixels("height"), size.take_pixels("width")};
  require((sides.height == 0) == (sides.width == 0), "a size needs both 'height' and 'width'");
  return sides;
}

void read_resize(Keys& keys, Number number, Geometry& geometry) {
  Keys size = take_size(keys, "size", number);
  geometry.scaled = take_height_and_width(size);
  geometry.short_side = size.take_pixels("shortest_edge");
  if (geometry.short_side) geometry.long_side = size.take_pixels("longest_edge");
  size.refuse_the_rest();
  require((geometry.short_side == 0) != (geometry.scaled.height == 0),
          "'size' needs either 'height' and 'width', or 'shortest_edge'");
  geometry.keeps_proportions = keys.take_switch("keep_aspect_ratio", false);
  geometry.multiple = keys.take_pixels("ensure_multiple_of", 1);
  if (!geometry.short_side && !geometry.keeps_proportions) {
    geometry.size = place(geometry.scaled, geometry).frame;
    geometry.scaled = geometry.size;
  }
}

/// ConvNeXt crops that share out of a larger picture, but stretches from 384 pixels on.
void read_crop_share(Keys& keys, Geometry& geometry) {
  constexpr int64_t kStretchedFrom = 384;
  const double share = keys.take_number("crop_pct", 1, 0.01, 1);
  const int64_t side = geometry.short_side;
  require(side > 0, "'crop_pct' needs a 'size' with 'shortest_edge'");
  geometry.size = {side, side};
  geometry.short_side =
      side < kStretchedFrom ? static_cast<int64_t>(static_cast<double>(side) / share) : 0;
}

Geometry read_geometry(Keys& keys, const Family& family) {
  Geometry geometry{.pad = {}};
  geometry.interpolation = static_cast<Interpolation>(keys.take_number("resample", 2, 0, 5));
  const bool crops = keys.take_switch("do_center_crop", false);
  if (keys.take_switch("do_resize", true)) {
    const bool is_square = family.number == Number::kUnknown && !crops;
    read_resize(keys, is_square ? Number::kSquare : family.number, geometry);
    if (is_listed("ConvNext", family.classes)) read_crop_share(keys, geometry);
  } else {
    require(!crops, "'do_center_crop' without 'do_resize' is a step that onnxquant does not have");
    for (const char* key : {"size", "crop_pct", "keep_aspect_ratio", "ensure_multiple_of"}) {
      keys.take(key);
    }
  }
  if (crops) {
    Keys size = take_size(keys, "crop_size", Number::kSquare);
    geometry.size = take_height_and_width(size);
    size.refuse_the_rest();
  }
  keys.take("crop_size");
  keys.take("max_size");
  // These pad to the largest picture of a batch, which for one picture is nothing.
  if (family.classes.find("Detr") != family.classes.npos) keys.take("do_pad");
  if (is_listed("DPT", family.classes)) keys.take("size_divisor");
  return geometry;
}

PixelScale read_scale(Keys& keys) {
  PixelScale scale;
  const double factor = keys.take_number("rescale_factor", 1.0 / 255, 1e-9, 1e9);
  if (keys.take_switch("do_rescale", true)) scale.divisor = static_cast<float>(1 / factor);
  if (keys.take_switch("do_normalize", true)) {
    scale.mean = keys.take_channels("image_mean");
    scale.std = keys.take_channels("image_std");
  }
  keys.take("image_mean");
  keys.take("image_std");
  return scale;
}

const Family& find_family(const Json& file) {
  const Json type =
      file.value("image_processor_type", file.value("feature_extractor_type", Json()));
  if (!type.is_string()) return kOtherFamily;
  const auto name = type.get<std::string>();
  const std::string stem =
      name.substr(0, std::min(name.find("ImageProcessor"), name.find("FeatureExtractor")));
  require(!is_listed(stem, kRefusedClasses), quote(name),
          " has steps that onnxquant does not have");
  const auto* found = std::ranges::find_if(
      kFamilies, [&](const Family& family) { return is_listed(stem, family.classes); });
  return found == kFamilies.end() ? kOtherFamily : *found;
}

Json parse(std::string_view text) {
  const Json file = Json::parse(
      text,
      [](int depth, Json::parse_event_t, const Json&) {
        require(depth <= limits::kNestingDepth, "it is nested too deeply");
        return true;
      },
      /*allow_exceptions=*/false);
  require(file.is_object(), "it is not a JSON object in UTF-8");
  // A processor_config.json holds the same under this key.
  const auto inner = file.find("image_processor");
  return inner != file.end() && inner->is_object() ? *inner : file;
}

}  // namespace

ImageRecipe read_preprocessor(const std::string& path) {
  const MappedFile text(path);
  try {
    const Json file = parse(text.bytes());
    const Family& family = find_family(file);
    Json merged = Json::parse(family.defaults);
    for (const auto& [key, value] : file.items()) {
      if (!value.is_null()) merged[key] = value;
    }
    Keys keys(std::move(merged));
    ImageRecipe recipe{read_geometry(keys, family), true, read_scale(keys),
                       keys.take_switch("do_flip_channel_order", false)};
    keys.refuse_the_rest();
    return recipe;
  } catch (const Error& error) {
    fail("cannot follow the preprocessor ", quote(path), ": ", error.what(),
         ". Describe the steps with flags such as --normalize and --size, or save arrays");
  }
}

}  // namespace onnxquant
