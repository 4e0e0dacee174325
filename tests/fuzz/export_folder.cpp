// The bytes stand for each of the JSON files that an exporter leaves beside a decoder.
#include "samples/export_folder.h"

#include "target.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace onnxquant;
  return try_bytes(data, size, [](std::string_view text) {
    for (const char* name : {"config.json", "tokenizer.json", "tokenizer_config.json"}) {
      file_of(name, text);
    }
    Model decoder;
    decoder.source_files = {file_of("model.onnx", "")};
    special_token(decoder, "bos_token_id", 100);
    marks_the_start(decoder);
  });
}
