#include <algorithm>
#include <climits>

#include "model_writer.h"
#include "onnxquant/io/model_file.h"
#include "onnxquant/support/staged_files.h"
#include "onnxquant/system/paths.h"

namespace onnxquant {
namespace {

/// Protobuf reads no more.
constexpr uint64_t kLargestModelFile = INT_MAX - 1024;

uint64_t stage(const Message& contents, const std::string& path, StagedFiles& files) {
  return files.add(path, [&](AtomicFile& file) {
    contents.write([&](std::string_view bytes) { file.write(bytes); });
  });
}

uint64_t stage_pair(const Model& model, const std::string& path, const std::string& data_path,
                    StagedFiles& files) {
  const EncodedModel encoded = write_model(model, os::name_of(data_path));
  require(encoded.model.size() <= kLargestModelFile, "cannot write ", quote(path),
          ": even without its weights, the model is over ONNX's limit of 2 GiB");
  const uint64_t data_bytes =
      encoded.external_data.size() == 0 ? 0 : stage(encoded.external_data, data_path, files);
  return data_bytes + stage(encoded.model, path, files);
}

/// Two files cannot be replaced at once. So an earlier pair is first replaced by a model whose
/// data has an interim name; that frees the data's final name, and every step leaves a whole model.
uint64_t stage_with_data(const Model& model, const std::string& path, StagedFiles& files) {
  const std::string data_path = external_data_path(path);
  const auto interim_path = [&](int serial) { return cat(path, ".interim-", serial, ".data"); };
  // A run that was killed may have left one that the earlier model still needs.
  int serial = 1;
  while (os::is_taken(interim_path(serial))) ++serial;

  if (os::is_taken(path) && os::is_taken(data_path))
    stage_pair(model, path, interim_path(serial), files);
  for (; serial > 0; --serial) {
    if (!is_source_file(model, interim_path(serial))) files.remove_on_commit(interim_path(serial));
  }
  return stage_pair(model, path, data_path, files);
}

}  // namespace

std::string external_data_path(const std::string& model_path) { return model_path + ".data"; }

uint64_t stage_model(const Model& model, const std::string& path, const SaveOptions& options,
                     StagedFiles& files) {
  if (options.external_data) return stage_with_data(model, path, files);
  const Message whole = write_model(model, "").model;
  return whole.size() > kLargestModelFile ? stage_with_data(model, path, files)
                                          : stage(whole, path, files);
}

std::string model_bytes(const Model& model) {
  std::string bytes;
  write_model(model, "").model.write([&](std::string_view part) { bytes += part; });
  return bytes;
}

uint64_t encoded_bytes(const Model& model) { return write_model(model, "").model.size(); }

uint64_t save_model(const Model& model, const std::string& path, const SaveOptions& options) {
  StagedFiles files;
  const uint64_t bytes = stage_model(model, path, options, files);
  files.commit([] {});
  return bytes;
}

}  // namespace onnxquant
