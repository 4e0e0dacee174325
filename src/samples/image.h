#pragma once

#include <cstdint>
#include <string_view>

#include "onnxquant/ir/tensor.h"
#include "onnxquant/samples/sample_source.h"

// A picture is a uint8 tensor of [height, width, channels]. Each step rounds as Pillow does, since
// that is what most models were trained and tested with.
namespace onnxquant {

struct DecodedImage {
  Tensor rgb;
  /// EXIF's number for how the camera was held: 1 is upright.
  int orientation = 1;
};

DecodedImage decode_png(std::string_view bytes);
DecodedImage decode_jpeg(std::string_view bytes);

/// Throws past limits::kImagePixels.
Tensor new_picture(ImageSize size, int64_t channels);
/// `tiff` is an EXIF block without its "Exif" mark. A damaged one counts as upright.
int exif_orientation(std::string_view tiff);
/// A PNG or JPEG file as an upright RGB picture.
Tensor decode_image(std::string_view bytes);
Tensor to_grey(const Tensor& rgb);
/// Bilinear, and antialiased where it shrinks.
Tensor resize_picture(const Tensor& picture, ImageSize size, ResizeMode mode);

}  // namespace onnxquant
