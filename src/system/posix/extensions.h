// What POSIX has no call for. Linux and macOS each have their own.
#pragma once

#include <sys/types.h>

#include <string>

#include "onnxquant/system/file.h"

namespace onnxquant::os {

/// A file without a name, for writing. No handle where there are no such files.
Handle open_unnamed(const std::string& folder, mode_t mode);
bool give_name(const Handle& unnamed, const std::string& path);
bool exchange_files(const std::string& a, const std::string& b);

}  // namespace onnxquant::os
