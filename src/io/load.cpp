#include "model_reader.h"
#include "onnxquant/io/model_file.h"
#include "onnxquant/io/overridable_weights.h"
#include "wire.h"

namespace onnxquant {
namespace {

/// Says what the user has instead, where the first bytes tell.
std::string_view advice_for(std::string_view bytes) {
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("\x80\2")) {
    return "it looks like an archive or a PyTorch checkpoint, so unpack it or export it to ONNX";
  }
  if (bytes.size() >= 8 && bytes.substr(4, 4) == "ORTM") {
    return "it is in ONNX Runtime's own format, so use the .onnx file that it was made from";
  }
  return "if it is truncated, download or export it again";
}

}  // namespace

std::unique_ptr<Model> load_model(const std::string& path) {
  SourceFiles files(path);
  const std::string_view bytes = files.model_file()->bytes();
  try {
    std::unique_ptr<Model> model = read_model(files);
    model->source_files = files.paths();
    // Reading the graph brought in the weights around it.
    evict_if_mapped(bytes);
    return model;
  } catch (const WireError& error) {
    fail(quote(path), " is not a valid ONNX model: ", error.what(), "; ", advice_for(bytes));
  } catch (const Error& error) {
    fail("cannot load ", quote(path), ": ", error.what());
  }
}

bool has_overridable_weights(const std::string& path) {
  SourceFiles files(path);
  return has_overridable_weights(files);
}

}  // namespace onnxquant
