// Internal header: not installed, and free to change.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "onnxquant/ir/model.h"

namespace onnxquant {

/// Reads and validates an ONNX file. The result is sorted, at kOldestOpset or later, has its local
/// functions inlined, and holds Constant nodes as constants. Errors name the file.
std::unique_ptr<Model> load_model(const std::string& path);

struct SaveOptions {
  /// Weights go into a file beside the model. A model too large for one file always does this.
  bool external_data = false;
};

class StagedFiles;

std::string external_data_path(const std::string& model_path);
/// Adds the model's files to `files`, and returns their size.
uint64_t stage_model(const Model& model, const std::string& path, const SaveOptions& options,
                     StagedFiles& files);
/// The same, committed at once, over whatever is there. A command writes through Outputs instead.
uint64_t save_model(const Model& model, const std::string& path, const SaveOptions& options = {});

/// What the one file of a small model would hold.
std::string model_bytes(const Model& model);

/// The size that the model would have in one file, were there no limit to that.
uint64_t encoded_bytes(const Model& model);
/// Whether the model was loaded from that file, under any of its names.
bool is_source_file(const Model& model, const std::string& path);
/// The size of the files that the model was loaded from.
uint64_t source_bytes(const Model& model);
/// A hash of those files' contents, the same in every release.
std::string source_hash(const Model& model);

}  // namespace onnxquant
