#include <webp/demux.h>

#include <memory>

#include "image.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

int find_orientation(const WebPDemuxer& container) {
  WebPChunkIterator exif;
  if (!WebPDemuxGetChunk(&container, "EXIF", 1, &exif)) return 1;
  const int orientation =
      exif_orientation({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
  WebPDemuxReleaseChunkIterator(&exif);
  return orientation;
}

}  // namespace

DecodedImage decode_webp(std::string_view bytes) {
  constexpr std::string_view kDamaged = "the WebP is cut short or damaged";
  const WebPData data{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> container(WebPDemux(&data),
                                                                       WebPDemuxDelete);
  require(container, kDamaged);
  const ImageSize size{WebPDemuxGetI(container.get(), WEBP_FF_CANVAS_HEIGHT),
                       WebPDemuxGetI(container.get(), WEBP_FF_CANVAS_WIDTH)};
  DecodedImage image{new_picture(size, 3), find_orientation(*container)};

  // To this decoder a still picture is an animation of one frame.
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  uint8_t* rgba = nullptr;
  int time = 0;
  require(decoder && WebPAnimDecoderGetNext(decoder.get(), &rgba, &time), kDamaged);
  drop_alpha(rgba, image.rgb);
  return image;
}

}  // namespace onnxquant
