#pragma once

#include <optional>
#include <string>
#include <vector>

#include "image_geometry.h"

namespace onnxquant {

/// A pixel becomes (pixel / divisor - mean) / std. Each list has one value, or one for each
/// channel.
struct PixelScale {
  float divisor = 1;
  std::vector<float> mean{0};
  std::vector<float> std{1};

  bool operator==(const PixelScale&) const = default;
};

/// All the steps from a picture to a tensor that do not depend on the model.
struct ImageRecipe {
  Geometry geometry;
  /// Whether the geometry is a preprocessor's, which a model's own size must not silently change.
  bool is_from_file = false;
  /// Empty if the user has not said. Its channels are in the model's order.
  std::optional<PixelScale> scale;
  bool bgr = false;
};

/// Throws if the options contradict each other.
ImageRecipe make_recipe(const ImageOptions& options);
/// What a Hugging Face preprocessor_config.json does, with the scale's channels as red, green,
/// blue.
ImageRecipe read_preprocessor(const std::string& path);

}  // namespace onnxquant
