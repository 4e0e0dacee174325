#include "onnxquant/quant/plan/cost_file.h"
#include "target.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace onnxquant;
  return try_bytes(data, size,
                   [](std::string_view text) { format_costs(*parse_costs(text, "costs.json")); });
}
