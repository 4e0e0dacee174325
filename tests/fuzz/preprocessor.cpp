#include "read_samples.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace onnxquant;
  return try_bytes(data, size, [](std::string_view text) {
    // A bitmap of two pixels.
    static const std::string kPicture =
        file_of("a.bmp", std::string("BM>\0\0\0\0\0\0\0"
                                     "6\0\0\0(\0\0\0\2\0\0\0\1\0\0\0\1\0\30",
                                     29) +
                             std::string(25, '\0') + "abcdefgh");
    read_samples(
        {kPicture, {.preprocessor = file_of("preprocessor_config.json", text)}},
        {declared(DataType::kFloat, {1, 3, 5, 7}), declared(DataType::kFloat, {1, 3, 6, 6})});
  });
}
