#include "image.h"

#include <algorithm>

#include "onnxquant/support/error.h"
#include "onnxquant/support/limits.h"
#include "onnxquant/support/mapped_file.h"

namespace onnxquant {
namespace {

Tensor turn_upright(const DecodedImage& image) {
  const int turn = image.orientation;
  if (turn == 1) return image.rgb;
  const int64_t height = image.rgb.dim(0);
  const int64_t width = image.rgb.dim(1);
  const bool transposes = turn >= 5;
  const bool flips_rows = turn == 3 || turn == 4 || turn == 6 || turn == 7;
  const bool flips_columns = turn == 2 || turn == 3 || turn == 7 || turn == 8;
  Tensor upright = new_picture(transposes ? ImageSize{width, height} : ImageSize{height, width}, 3);
  const auto* from = image.rgb.data<uint8_t>();
  auto* to = upright.mutable_data<uint8_t>();
  for (int64_t row = 0; row < height; ++row) {
    const int64_t y = flips_rows ? height - 1 - row : row;
    for (int64_t column = 0; column < width; ++column, from += 3) {
      const int64_t x = flips_columns ? width - 1 - column : column;
      std::copy_n(from, 3, to + 3 * (transposes ? x * height + y : y * width + x));
    }
  }
  return upright;
}

/// By content, since collections from the web are full of files with another format's extension.
DecodedImage decode(const std::string& path) {
  const MappedFile file(path);
  const std::string_view bytes = file.bytes();
  if (bytes.starts_with("\x89PNG")) return decode_png(bytes);
  if (bytes.starts_with("\xff\xd8")) return decode_jpeg(bytes);
  if (bytes.starts_with("RIFF")) return decode_webp(bytes);
  if (bytes.starts_with("BM")) return decode_bmp(bytes);
  if (bytes.starts_with("II") || bytes.starts_with("MM")) return decode_tiff(path);
  fail(bytes.empty() ? "the file is empty" : "it is not PNG, JPEG, WebP, BMP or TIFF");
}

}  // namespace

Tensor new_picture(ImageSize size, int64_t channels) {
  require(size.height > 0 && size.width > 0, "a picture cannot be ", size.height, 'x', size.width);
  require(size.height <= limits::kImagePixels / size.width, "a picture of ", size.height, 'x',
          size.width, " is over the limit of ", limits::kImagePixels / 1'000'000, " megapixels");
  return Tensor::uninitialized(DataType::kUint8, {size.height, size.width, channels});
}

void drop_alpha(const uint8_t* rgba, Tensor& rgb) {
  auto* to = rgb.mutable_data<uint8_t>();
  for (int64_t i = 0; i < rgb.size() / 3; ++i) std::copy_n(rgba + 4 * i, 3, to + 3 * i);
}

int exif_orientation(std::string_view tiff) {
  if (tiff.starts_with(kExifMark)) tiff.remove_prefix(kExifMark.size());
  constexpr uint64_t kOrientationTag = 0x112;
  constexpr uint64_t kEntrySize = 12;
  const auto number = [&](uint64_t offset, size_t size) {
    uint64_t value = 0;
    for (size_t i = 0; i < size && offset + size <= tiff.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(tiff[offset + (tiff[0] == 'M' ? i : size - 1 - i)]);
    }
    return value;
  };
  const uint64_t directory = number(4, 4);
  for (uint64_t i = 0; i < number(directory, 2); ++i) {
    const uint64_t entry = directory + 2 + i * kEntrySize;
    const uint64_t value = number(entry + 8, 2);
    if (number(entry, 2) == kOrientationTag && value >= 1 && value <= 8)
      return static_cast<int>(value);
  }
  return 1;
}

Tensor read_picture(const std::string& path) { return turn_upright(decode(path)); }

Tensor to_grey(const Tensor& rgb) {
  Tensor grey = new_picture({rgb.dim(0), rgb.dim(1)}, 1);
  const auto* pixel = rgb.data<uint8_t>();
  for (uint8_t& luma : grey.mutable_values<uint8_t>()) {
    // ITU-R 601 in 16-bit fixed point.
    luma = (pixel[0] * 19595 + pixel[1] * 38470 + pixel[2] * 7471 + 0x8000) >> 16;
    pixel += 3;
  }
  return grey;
}

}  // namespace onnxquant
