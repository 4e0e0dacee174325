#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace onnxquant {

/// What a folder holds at any depth, or what one file is. Lists are in natural order: 2 before 10.
struct FileListing {
  bool is_folder = false;
  std::vector<std::string> arrays;
  std::vector<std::string> images;
  /// Folders of input_N.pb files, and the number of those files.
  std::vector<std::string> test_data;
  size_t test_data_files = 0;
  /// Pictures in formats that we do not read. They count as skipped too.
  std::vector<std::string> unread_images;
  size_t skipped = 0;
};

/// By ONNX's convention, a folder of such a name holds one sample.
bool is_test_data_set(const std::string& folder);
FileListing list_files(const std::string& path);

}  // namespace onnxquant
