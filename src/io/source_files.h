#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "onnxquant/support/mapped_file.h"

namespace onnxquant {

/// A part of a mapped file.
struct FileRegion {
  std::shared_ptr<const MappedFile> file;
  std::string_view bytes;
};

/// A model's file and its external data, each mapped once.
class SourceFiles {
 public:
  explicit SourceFiles(const std::string& model_path);

  const std::shared_ptr<const MappedFile>& model_file() const { return model_file_; }
  /// Throws if `location` leads out of the model's folder.
  FileRegion external_data(const std::string& location, uint64_t offset, uint64_t length);
  /// The model's, then the others in the order of their first use.
  const std::vector<std::string>& paths() const { return paths_; }

 private:
  std::string resolve(const std::string& location) const;

  std::shared_ptr<const MappedFile> model_file_;
  std::map<std::string, std::shared_ptr<const MappedFile>> data_files_;
  std::vector<std::string> paths_;
};

}  // namespace onnxquant
