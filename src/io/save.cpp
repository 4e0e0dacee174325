#include <climits>
#include <filesystem>
#include <list>

#include "model_writer.h"
#include "onnxquant/io/model_file.h"
#include "onnxquant/support/atomic_file.h"

namespace onnxquant {
namespace {

namespace fs = std::filesystem;

/// Protobuf reads no more.
constexpr uint64_t kLargestModelFile = INT_MAX - 1024;

bool is_taken(const std::string& path) {
  std::error_code missing;
  return fs::exists(fs::symlink_status(path, missing));
}

/// Files that are all written in full before the first of them appears.
class PendingFiles {
 public:
  explicit PendingFiles(const Model& model) : model_(model) {}

  uint64_t add(const std::string& path, const Message& contents) {
    for (const std::string& source : model_.source_files) check_not_input(path, source);
    AtomicFile& file = files_.emplace_back(path);
    contents.write([&](std::string_view bytes) { file.write(bytes); });
    return file.size();
  }

  uint64_t add_with_data(const std::string& path, const std::string& data_path) {
    const EncodedModel encoded = write_model(model_, fs::path(data_path).filename().string());
    require(encoded.model.size() <= kLargestModelFile, "cannot write ", quote(path),
            ": even without its weights, the model is over ONNX's limit of 2 GiB");
    const uint64_t data_bytes =
        encoded.external_data.size() == 0 ? 0 : add(data_path, encoded.external_data);
    return data_bytes + add(path, encoded.model);
  }

  void commit_in_order() {
    for (AtomicFile& file : files_) file.commit();
  }

  void remove_unless_source(const std::string& path) const {
    std::error_code ignored;
    for (const std::string& source : model_.source_files) {
      if (fs::equivalent(path, source, ignored)) return;
    }
    fs::remove(path, ignored);
  }

 private:
  const Model& model_;
  std::list<AtomicFile> files_;
};

/// Two files cannot be replaced at once. So an earlier pair is first replaced by a model whose
/// data has an interim name; that frees the data's final name, and every step leaves a whole model.
uint64_t save_with_data(const Model& model, const std::string& path) {
  const std::string data_path = path + ".data";
  const auto interim_path = [&](int serial) { return cat(path, ".interim-", serial, ".data"); };
  // A run that was killed may have left one that the earlier model still needs.
  int serial = 1;
  while (is_taken(interim_path(serial))) ++serial;

  PendingFiles files(model);
  if (is_taken(path) && is_taken(data_path)) files.add_with_data(path, interim_path(serial));
  const uint64_t bytes = files.add_with_data(path, data_path);
  files.commit_in_order();
  for (; serial > 0; --serial) files.remove_unless_source(interim_path(serial));
  return bytes;
}

}  // namespace

uint64_t save_model(const Model& model, const std::string& path, const SaveOptions& options) {
  if (options.external_data) return save_with_data(model, path);
  const Message whole = write_model(model, "").model;
  if (whole.size() > kLargestModelFile) return save_with_data(model, path);
  PendingFiles files(model);
  const uint64_t bytes = files.add(path, whole);
  files.commit_in_order();
  return bytes;
}

}  // namespace onnxquant
