#include "image_recipe.h"

#include <algorithm>

#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

PixelScale scale_of(Normalization name) {
  switch (name) {
    case Normalization::kImageNet:
      return {255, {0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F}};
    case Normalization::kSigned:
      return {255, {0.5}, {0.5}};
    case Normalization::kZeroToOne:
      return {255};
    default:
      return {};
  }
}

void add_mean_and_std(const ImageOptions& options, PixelScale& scale) {
  require<UsageError>(scale == PixelScale{scale.divisor},
                      "this --normalize has its own mean and deviation, so leave out either it, or "
                      "--mean and --std");
  if (!options.mean.empty()) scale.mean = options.mean;
  if (!options.std.empty()) scale.std = options.std;
  // Either would squeeze every picture into a sliver of the range that the model expects.
  constexpr float kLargestDeviation = 10;
  require<UsageError>(scale.divisor == 1 || (std::ranges::max(scale.mean) <= 1 &&
                                             std::ranges::max(scale.std) <= kLargestDeviation),
                      "--mean and --std apply to pixel / 255, but these are meant for pixels of 0 "
                      "to 255. Add --normalize 0-255");
}

void apply_scale(const ImageOptions& options, ImageRecipe& recipe) {
  const bool has_numbers = !options.mean.empty() || !options.std.empty();
  if (has_numbers || options.normalize) {
    require<UsageError>(!recipe.scale, "--preprocessor says how pixels become numbers, so leave ",
                        "out either it, or --normalize, --mean and --std");
    recipe.scale = scale_of(options.normalize.value_or(Normalization::kZeroToOne));
  }
  recipe.bgr |= options.bgr;
  if (recipe.scale && recipe.bgr) {
    std::ranges::reverse(recipe.scale->mean);
    std::ranges::reverse(recipe.scale->std);
  }
  if (has_numbers) add_mean_and_std(options, *recipe.scale);
}

void apply_geometry(const ImageOptions& options, ImageRecipe& recipe) {
  Geometry& geometry = recipe.geometry;
  if (options.size || options.resize || options.short_side || options.long_side) {
    geometry = {.size = options.size.value_or(ImageSize{}),
                .mode = options.resize.value_or(ResizeMode::kStretch),
                .short_side = options.short_side.value_or(0),
                .long_side = options.long_side.value_or(0),
                .interpolation = geometry.interpolation};
    recipe.is_from_file = false;
  }
  geometry.multiple = options.size_multiple.value_or(geometry.multiple);
  geometry.align = options.align.value_or(geometry.align);
  geometry.pad = options.pad.value_or(geometry.pad);
  geometry.interpolation = options.interpolation.value_or(geometry.interpolation);
  const bool has_frame = geometry.mode != ResizeMode::kStretch || geometry.short_side ||
                         geometry.long_side || geometry.scaled != ImageSize{};
  require<UsageError>(
      has_frame || !(options.align || options.pad),
      "a stretched picture has no use for --align or --pad. Add --resize letterbox");
}

}  // namespace

ImageRecipe make_recipe(const ImageOptions& options) {
  ImageRecipe recipe =
      options.preprocessor.empty() ? ImageRecipe{} : read_preprocessor(options.preprocessor);
  apply_scale(options, recipe);
  apply_geometry(options, recipe);
  return recipe;
}

}  // namespace onnxquant
