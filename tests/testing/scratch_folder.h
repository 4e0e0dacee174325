#pragma once

#include <string>

#include "onnxquant/support/temporary_file.h"
#include "onnxquant/system/paths.h"

namespace onnxquant {

/// A temporary folder that goes with the object. Its name is in no code page.
class ScratchFolder {
 public:
  ScratchFolder() : path_(os::path_in(os::temporary_folder(), unique_name() + " 测试é")) {
    os::make_folders(path_);
  }
  ~ScratchFolder() { os::remove_folder(path_); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return os::path_in(path_, name); }

 private:
  std::string path_;
};

}  // namespace onnxquant
