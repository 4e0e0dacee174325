// Loads a model, infers its shapes and runs it, as it is and then prepared.
#include "made_up_sample.h"
#include "mutate_model.h"
#include "onnxquant/exec/executor.h"
#include "onnxquant/io/model_file.h"
#include "onnxquant/passes/prepare.h"
#include "onnxquant/shape/inference.h"
#include "target.h"

namespace onnxquant {
namespace {

void use_model(std::string_view bytes) {
  const std::unique_ptr<Model> model = load_model(file_of("model.onnx", bytes));
  infer_shapes(*model);
  const std::unique_ptr<Model> prepared = model->clone();
  prepare(*prepared);
  const Feeds feeds = made_up_sample(*model);
  Executor(*model).run(feeds);
  Executor(*prepared).run(feeds);
}

}  // namespace
}  // namespace onnxquant

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return onnxquant::try_bytes(data, size, onnxquant::use_model);
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  return onnxquant::mutate_model(data, size, most, seed);
}
