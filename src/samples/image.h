#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "image_geometry.h"
#include "onnxquant/ir/tensor.h"

// A picture is a uint8 tensor of [height, width, channels]. Each step rounds as Pillow does, since
// that is what most models were trained and tested with.
namespace onnxquant {

constexpr std::string_view kExifMark("Exif\0\0", 6);

struct DecodedImage {
  Tensor rgb;
  /// EXIF's number for how the camera was held: 1 is upright.
  int orientation = 1;
};

DecodedImage decode_png(std::string_view bytes);
DecodedImage decode_jpeg(std::string_view bytes);
DecodedImage decode_webp(std::string_view bytes);
DecodedImage decode_bmp(std::string_view bytes);
DecodedImage decode_tiff(const std::string& path);

/// Throws past limits::kImagePixels.
Tensor new_picture(ImageSize size, int64_t channels);
/// Fills `rgb` from as many pixels of four bytes.
void drop_alpha(const uint8_t* rgba, Tensor& rgb);
/// `tiff` is an EXIF block, with or without its mark. A damaged one counts as upright.
int exif_orientation(std::string_view tiff);
/// As an upright RGB picture. Of several frames or pages, the first.
Tensor read_picture(const std::string& path);
Tensor to_grey(const Tensor& rgb);
Tensor resize_picture(const Tensor& picture, const Geometry& geometry);

}  // namespace onnxquant
