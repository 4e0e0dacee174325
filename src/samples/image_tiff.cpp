#include <tiffio.h>

#include <array>
#include <cstdarg>
#include <cstdio>
#include <memory>

#include "image.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/limits.h"

namespace onnxquant {
namespace {

/// As long as TIFFRGBAImageBegin() wants it.
using Message = std::array<char, 1024>;

int on_error(TIFF*, void* message, const char*, const char* format, va_list arguments) {
  Message& text = *static_cast<Message*>(message);
  std::vsnprintf(text.data(), text.size(), format, arguments);
  return 1;
}

int on_warning(TIFF*, void*, const char*, const char*, va_list) { return 1; }

std::unique_ptr<TIFF, void (*)(TIFF*)> open_tiff(const std::string& path, Message& message) {
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                             TIFFOpenOptionsFree);
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, &message);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), on_warning, nullptr);
  // Four channels of 16 bits.
  TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), limits::kImagePixels * 8);
  return {TIFFOpenExt(path.c_str(), "r", options.get()), TIFFClose};
}

/// libtiff multiplies the colours by alpha, unless it is told that they have been.
void keep_colours(TIFF* tiff) {
  uint16_t count = 0;
  uint16_t* kinds = nullptr;
  if (!TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds) || count != 1) return;
  const uint16_t kind = EXTRASAMPLE_ASSOCALPHA;
  TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, &kind);
}

}  // namespace

DecodedImage decode_tiff(const std::string& path) {
  Message message{};
  const auto check = [&](bool succeeded) {
    if (!succeeded) fail("the TIFF cannot be read: ", quote(message.data()));
  };
  const auto tiff = open_tiff(path, message);
  check(tiff != nullptr);
  uint16_t format = 0;
  TIFFGetFieldDefaulted(tiff.get(), TIFFTAG_SAMPLEFORMAT, &format);
  require(format == SAMPLEFORMAT_UINT || format == SAMPLEFORMAT_VOID,
          "the TIFF holds floats or signed numbers, not pixels. Save them as arrays");
  keep_colours(tiff.get());

  TIFFRGBAImage reader{};
  check(TIFFRGBAImageBegin(&reader, tiff.get(), /*stoponerr=*/1, message.data()));
  const std::unique_ptr<TIFFRGBAImage, void (*)(TIFFRGBAImage*)> closer(&reader, TIFFRGBAImageEnd);
  const ImageSize size{reader.height, reader.width};
  DecodedImage image{new_picture(size, 3), reader.orientation};
  // It would mirror but not turn, so it is asked for the rows as they are stored.
  reader.req_orientation = reader.orientation;
  Tensor rgba = Tensor::zeros(DataType::kUint32, {size.height, size.width});
  check(TIFFRGBAImageGet(&reader, rgba.mutable_data<uint32_t>(), reader.width, reader.height));
  drop_alpha(reinterpret_cast<const uint8_t*>(rgba.bytes().data()), image.rgb);
  return image;
}

}  // namespace onnxquant
