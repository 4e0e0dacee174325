#pragma once

#include <array>
#include <cstdint>

#include "onnxquant/samples/image_options.h"

namespace onnxquant {

/// A picture is scaled, and then cropped or padded to its final size. Any size of 0 is not set.
struct Geometry {
  /// The final size. A free side follows from the scaled picture.
  ImageSize size;
  /// Free sides become a multiple of this.
  int64_t multiple = 1;
  /// How the scale follows from `size`, unless one of the next three sets it.
  ResizeMode mode = ResizeMode::kStretch;
  int64_t short_side = 0;
  /// Beside `short_side` it is only an upper bound.
  int64_t long_side = 0;
  ImageSize scaled;
  /// Only the side that is nearer to `scaled` gets there, and the other keeps the proportions.
  bool keeps_proportions = false;

  Alignment align = Alignment::kCentre;
  /// The grey that the YOLO family pads with.
  std::array<uint8_t, 3> pad{114, 114, 114};
  Interpolation interpolation = Interpolation::kBilinear;
};

struct Placement {
  ImageSize scaled;
  ImageSize frame;
  /// Of the scaled picture in the frame; negative where it is cropped.
  int64_t top = 0;
  int64_t left = 0;
};

Placement place(ImageSize picture, const Geometry& geometry);

}  // namespace onnxquant
