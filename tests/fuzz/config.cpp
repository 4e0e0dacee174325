#include "onnxquant/pipeline/config.h"

#include "target.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return onnxquant::try_bytes(data, size, [](std::string_view text) {
    onnxquant::Settings settings;
    onnxquant::apply_config(text, "folder/config.json", settings);
  });
}
