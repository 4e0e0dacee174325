// Internal header: not installed, and free to change.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace onnxquant {

struct ImageSize {
  int64_t height = 0;
  int64_t width = 0;

  bool operator==(const ImageSize&) const = default;
};

enum class ResizeMode { kStretch, kCrop, kLetterbox };
/// Numbered as in Pillow, and so in Hugging Face's files.
enum class Interpolation { kNearest, kLanczos, kBilinear, kBicubic, kBox, kHamming };
/// Which part of a picture a crop keeps, and where a picture lies in its padding.
enum class Alignment { kCentre, kTopLeft, kTopRight, kBottomLeft, kBottomRight };
enum class Normalization { kImageNet, kZeroToOne, kZeroTo255, kSigned };

/// How a picture becomes a tensor, as far as the user has said it.
struct ImageOptions {
  std::optional<Normalization> normalize;
  std::vector<float> mean;
  std::vector<float> std;
  bool bgr = false;
  /// The path of a Hugging Face preprocessor_config.json.
  std::string preprocessor;

  /// A side of 0 is free.
  std::optional<ImageSize> size;
  std::optional<ResizeMode> resize;
  std::optional<int64_t> short_side;
  std::optional<int64_t> long_side;
  std::optional<int64_t> size_multiple;
  std::optional<Alignment> align;
  std::optional<std::array<uint8_t, 3>> pad;
  std::optional<Interpolation> interpolation;

  bool operator==(const ImageOptions&) const = default;
};

}  // namespace onnxquant
