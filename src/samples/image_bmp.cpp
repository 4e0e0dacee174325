// BMP is read by hand because conda-forge has no small library that reads it right. Leptonica 1.87
// refuses five and misreads one of the 14 kinds in test_image_samples.py; libgd, FreeImage and SDL
// come with 26 to 54 packages.
#include <algorithm>
#include <array>

#include "bytes.h"
#include "image.h"

namespace onnxquant {
namespace {

enum Compression : uint8_t { kNone, kRuns8, kRuns4, kMasks };

/// The offsets are those of BITMAPFILEHEADER followed by BITMAPINFOHEADER or a later version.
struct BmpHeader {
  explicit BmpHeader(std::string_view bytes) {
    constexpr uint64_t kInfoStart = 14;
    const uint64_t info_size = read_number(bytes, kInfoStart, 4);
    require(info_size >= 40 && info_size != 64, "the BMP is damaged, or in OS/2's format");
    const int64_t height = static_cast<int32_t>(read_number(bytes, 22, 4));
    size = {std::abs(height), static_cast<int32_t>(read_number(bytes, 18, 4))};
    is_top_down = height < 0;
    bits = read_number(bytes, 28, 2);
    compression = read_number(bytes, 30, 4);
    const bool is_indexed = bits == 1 || bits == 4 || bits == 8;
    const bool is_direct = bits == 16 || bits == 24 || bits == 32;
    require(compression == kRuns8   ? bits == 8
            : compression == kRuns4 ? bits == 4
            : compression == kMasks ? is_direct
                                    : compression == kNone && (is_indexed || is_direct),
            "a BMP of ", bits, " bits with compression ", compression, " is not read");
    if (bits == 16) masks = {0x7c00, 0x3e0, 0x1f};
    for (size_t i = 0; compression == kMasks && i < 3; ++i) {
      masks[i] = read_number(bytes, 54 + 4 * i, 4);
      require(masks[i] != 0, "the BMP is damaged: a colour has no bits");
    }
    const uint64_t start = read_number(bytes, 10, 4);
    palette = slice(bytes, kInfoStart + info_size, start - kInfoStart - info_size);
    pixels = bytes.substr(start);
  }

  ImageSize size;
  bool is_top_down;
  uint64_t bits;
  uint64_t compression;
  std::array<uint64_t, 3> masks{0xff0000, 0xff00, 0xff};
  std::string_view palette;
  std::string_view pixels;
};

uint64_t pixel_at(std::string_view row, uint64_t column, uint64_t bits) {
  if (bits >= 8) return read_number(row, column * bits / 8, bits / 8);
  return read_number(row, column * bits / 8, 1) >> (8 - bits - column * bits % 8) &
         ((1 << bits) - 1);
}

/// Rows count in the file's order.
void paint(const BmpHeader& header, int64_t row, int64_t column, uint64_t pixel, Tensor& rgb) {
  const auto [height, width] = header.size;
  if (row >= height || column >= width) return;
  const uint64_t colour = header.bits > 8 ? pixel : read_number(header.palette, 4 * pixel, 3);
  uint8_t* to = rgb.mutable_data<uint8_t>() +
                3 * ((header.is_top_down ? row : height - 1 - row) * width + column);
  for (const uint64_t mask : header.masks) *to++ = (colour & mask) * 255 / mask;
}

void read_rows(const BmpHeader& header, Tensor& rgb) {
  const uint64_t stride = (header.size.width * header.bits + 31) / 32 * 4;
  for (int64_t row = 0; row < header.size.height; ++row) {
    const std::string_view line =
        slice(header.pixels, row * stride, (header.size.width * header.bits + 7) / 8);
    for (int64_t column = 0; column < header.size.width; ++column) {
      paint(header, row, column, pixel_at(line, column, header.bits), rgb);
    }
  }
}

/// Pairs of a count and a value. After a count of 0, the value ends the row (0) or the picture (1),
/// announces a jump (2), or counts pixels that follow as they are.
void read_runs(const BmpHeader& header, Tensor& rgb) {
  std::string_view rest = header.pixels;
  const auto take = [&](uint64_t count) {
    const std::string_view taken = slice(rest, 0, count);
    rest.remove_prefix(count);
    return taken;
  };
  const auto take_byte = [&] { return static_cast<uint8_t>(take(1)[0]); };
  const auto [height, width] = header.size;
  for (int64_t i = 0; i < height * width; ++i) paint(header, i / width, i % width, 0, rgb);
  for (int64_t row = 0, column = 0; row < height;) {
    if (const int count = take_byte()) {
      const std::string_view value = take(1);
      for (int i = 0; i < count; ++i) {
        paint(header, row, column++, pixel_at(value, i % (8 / header.bits), header.bits), rgb);
      }
    } else if (const int code = take_byte(); code > 2) {
      const std::string_view values = take((code * header.bits + 15) / 16 * 2);
      for (int i = 0; i < code; ++i) {
        paint(header, row, column++, pixel_at(values, i, header.bits), rgb);
      }
    } else if (code == 2) {
      column += take_byte();
      row += take_byte();
    } else {
      column = 0;
      row = code == 0 ? row + 1 : height;
    }
  }
}

}  // namespace

DecodedImage decode_bmp(std::string_view bytes) {
  const BmpHeader header(bytes);
  DecodedImage image{new_picture(header.size, 3)};
  const bool has_runs = header.compression == kRuns8 || header.compression == kRuns4;
  (has_runs ? read_runs : read_rows)(header, image.rgb);
  return image;
}

}  // namespace onnxquant
