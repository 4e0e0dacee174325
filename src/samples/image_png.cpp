#include <png.h>

#include <algorithm>

#include "bytes.h"
#include "image.h"

namespace onnxquant {
namespace {

/// libpng expects not to be returned to, and an exception does that as well as a long jump.
[[noreturn]] void on_error(png_structp, png_const_charp message) {
  fail("the PNG is damaged: ", message);
}

void on_warning(png_structp, png_const_charp) {}

void on_read(png_structp png, png_bytep to, size_t size) {
  std::string_view& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  std::ranges::copy(slice(rest, 0, size), to);
  rest.remove_prefix(size);
}

struct PngReader {
  PngReader() = default;
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, on_error, on_warning);
  png_infop info = png_create_info_struct(png);
};

}  // namespace

DecodedImage decode_png(std::string_view bytes) {
  PngReader reader;
  require(reader.info, "libpng does not start");
  png_structp png = reader.png;
  png_set_read_fn(png, &bytes, on_read);
  // Text and colour profiles are of no use here, and may be compressed to any degree.
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER,
                              reinterpret_cast<png_const_bytep>("iCCP\0iTXt\0zTXt"), 3);
  png_read_info(png, reader.info);
  const ImageSize size{png_get_image_height(png, reader.info),
                       png_get_image_width(png, reader.info)};
  DecodedImage image{new_picture(size, 3)};

  png_set_expand(png);
  png_set_strip_16(png);
  png_set_strip_alpha(png);
  png_set_gray_to_rgb(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, reader.info);
  require(png_get_rowbytes(png, reader.info) == static_cast<size_t>(size.width) * 3,
          "this kind of PNG is not read");
  for (int pass = 0; pass < passes; ++pass) {
    for (int64_t row = 0; row < size.height; ++row) {
      png_read_row(png, image.rgb.mutable_data<uint8_t>() + row * size.width * 3, nullptr);
    }
  }

  // EXIF may also follow the pixels.
  if (bytes.find("eXIf") != bytes.npos) png_read_end(png, reader.info);
  png_uint_32 exif_size = 0;
  png_bytep exif = nullptr;
  if (png_get_eXIf_1(png, reader.info, &exif_size, &exif)) {
    image.orientation = exif_orientation({reinterpret_cast<const char*>(exif), exif_size});
  }
  return image;
}

}  // namespace onnxquant
