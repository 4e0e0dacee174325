#include "read_samples.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace onnxquant;
  return try_bytes(data, size, [](std::string_view bytes) {
    const ImageOptions options{.normalize = Normalization::kZeroTo255,
                               .resize = static_cast<ResizeMode>(bytes.size() % 3)};
    read_samples({file_of("a.jpg", bytes), options}, {declared(DataType::kFloat, {2, 3, 5, 7}),
                                                      declared(DataType::kUint8, {1, 4, -1, 1})});
  });
}
