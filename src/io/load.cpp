#include "fields.h"
#include "model_reader.h"
#include "onnxquant/io/datum_file.h"
#include "onnxquant/io/model_file.h"
#include "tensor_reader.h"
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

NamedDatum read_datum(std::string_view bytes, bool is_optional, bool is_sequence,
                      SourceFiles& files) {
  if (!is_optional && !is_sequence) {
    NamedTensor read = read_tensor(bytes, &files);
    return {std::string(read.name), std::move(read.tensor)};
  }
  using namespace fields::container;
  NamedDatum result;
  std::vector<Tensor> tensors;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == kName) result.name = field.bytes();
    if (field.number == kTensor) tensors.push_back(read_tensor(field.bytes(), &files).tensor);
    if (field.number == kSequence) {
      require(is_optional, "a sequence of sequences is not supported");
      result.datum = read_datum(field.bytes(), false, true, files).datum;
    }
  });
  if (!is_optional) {
    result.datum = Datum::of_sequence(std::move(tensors));
  } else if (!tensors.empty()) {
    result.datum = tensors.back();
  }
  return result;
}

}  // namespace

std::unique_ptr<Model> load_model(const std::string& path) {
  SourceFiles files(path);
  const std::string_view bytes = files.model_file()->bytes();
  try {
    std::unique_ptr<Model> model = read_model(bytes, &files);
    model->source_files = files.paths();
    // Reading the graph brought in the weights around it.
    files.model_file()->evict(bytes);
    return model;
  } catch (const WireError& error) {
    fail(quote(path), " is not a valid ONNX model: ", error.what(), "; ", advice_for(bytes));
  } catch (const Error& error) {
    fail("cannot load ", quote(path), ": ", error.what());
  }
}

NamedDatum load_datum(const std::string& path, const DeclaredType& expected) {
  SourceFiles files(path);
  try {
    return read_datum(files.model_file()->bytes(), expected.is_optional, expected.is_sequence,
                      files);
  } catch (const Error& error) {
    fail(quote(path), " is not a valid ONNX tensor file: ", error.what());
  }
}

}  // namespace onnxquant
