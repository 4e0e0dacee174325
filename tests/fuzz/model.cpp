// Loads a model, infers its shapes and runs it, as it is and then prepared.
#include <filesystem>
#include <fstream>

#include "onnxquant/exec/executor.h"
#include "onnxquant/io/model_file.h"
#include "onnxquant/passes/prepare.h"
#include "onnxquant/shape/inference.h"
#include "onnxquant/support/log.h"
#include "onnxquant/support/parallel.h"
#include "target.h"
#include "testing/scratch_folder.h"

namespace onnxquant {
namespace {

/// Small numbers of both signs, which as indices are sometimes out of range.
Tensor made_up_tensor(const DeclaredType& declared) {
  Shape shape;
  for (const DeclaredDim& dim : declared.shape.value_or(std::vector<DeclaredDim>(1))) {
    shape.push_back(dim.size.value_or(2));
  }
  Tensor tensor = Tensor::uninitialized(DataType::kFloat, shape);
  int next = 0;
  for (float& value : tensor.mutable_values<float>()) value = 0.75F * (2 - next++ % 5);
  return tensor.cast(declared.element);
}

Feeds made_up_sample(const Model& model) {
  Feeds feeds;
  for (const Value* input : model.graph().inputs()) {
    const Tensor tensor = made_up_tensor(input->declared);
    feeds[input->name()] =
        input->declared.is_sequence ? Datum::of_sequence({tensor, tensor}) : Datum(tensor);
  }
  return feeds;
}

void use_model(std::string_view bytes) {
  static const ScratchFolder folder;
  set_thread_count(1);
  set_verbosity(Verbosity::kQuiet);
  const std::string path = folder / "model.onnx";
  // Some file systems flush a file that is rewritten in place.
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
  const std::unique_ptr<Model> model = load_model(path);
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
