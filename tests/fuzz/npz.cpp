#include "read_samples.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace onnxquant;
  return try_bytes(data, size, [](std::string_view bytes) {
    read_samples({file_of("a.npz", bytes)}, assorted_inputs(), true);
  });
}
