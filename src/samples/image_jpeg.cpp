#include <array>
#include <cstdio>
#include <vector>

// jpeglib.h needs FILE, and jerror.h needs jpeglib.h.
#include <jpeglib.h>
//
#include <jerror.h>

#include "image.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/limits.h"

namespace onnxquant {
namespace {

/// libjpeg expects not to be returned to, and an exception does that as well as a long jump.
[[noreturn]] void on_error(j_common_ptr jpeg) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  jpeg->err->format_message(jpeg, message.data());
  fail("the JPEG cannot be read: ", message.data());
}

/// libjpeg would fill the rest of a cut file with grey. Its other warnings are harmless.
void on_message(j_common_ptr jpeg, int) {
  if (jpeg->err->msg_code == JWRN_JPEG_EOF) on_error(jpeg);
}

void on_progress(j_common_ptr jpeg) {
  require(reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number <= limits::kJpegScans,
          "the JPEG has more than ", limits::kJpegScans, " scans");
}

struct JpegReader {
  JpegReader() {
    jpeg.err = jpeg_std_error(&errors);
    errors.error_exit = on_error;
    errors.emit_message = on_message;
    jpeg_create_decompress(&jpeg);
    jpeg.progress = &progress;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&jpeg); }

  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{.progress_monitor = on_progress};
  jpeg_decompress_struct jpeg{};
};

int find_orientation(const jpeg_decompress_struct& jpeg) {
  for (const auto* marker = jpeg.marker_list; marker; marker = marker->next) {
    const std::string_view block(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (block.starts_with(kExifMark)) return exif_orientation(block);
  }
  return 1;
}

/// Files store each ink inverted, as Adobe's programs do.
void inks_to_rgb(const std::vector<uint8_t>& inks, uint8_t* rgb) {
  for (size_t at = 0; at < inks.size(); at += 4) {
    for (size_t ink = 0; ink < 3; ++ink) *rgb++ = (inks[at + ink] * inks[at + 3] + 127) / 255;
  }
}

}  // namespace

DecodedImage decode_jpeg(std::string_view bytes) {
  JpegReader reader;
  jpeg_decompress_struct& jpeg = reader.jpeg;
  jpeg_mem_src(&jpeg, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(&jpeg, TRUE);
  const ImageSize size{jpeg.image_height, jpeg.image_width};
  DecodedImage image{new_picture(size, 3), find_orientation(jpeg)};

  const bool has_inks = jpeg.num_components == 4;
  jpeg.out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
  jpeg_start_decompress(&jpeg);
  std::vector<uint8_t> inks(has_inks ? size.width * 4 : 0);
  for (int64_t row = 0; row < size.height; ++row) {
    uint8_t* rgb = image.rgb.mutable_data<uint8_t>() + row * size.width * 3;
    uint8_t* line = has_inks ? inks.data() : rgb;
    require(jpeg_read_scanlines(&jpeg, &line, 1) == 1, "the JPEG is cut short");
    inks_to_rgb(inks, rgb);
  }
  return image;
}

}  // namespace onnxquant
