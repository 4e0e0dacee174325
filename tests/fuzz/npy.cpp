#include "onnxquant/samples/npy.h"

#include "target.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return onnxquant::try_bytes(data, size,
                              [](std::string_view bytes) { onnxquant::parse_npy(bytes); });
}
