#include "posix/extensions.h"

#include <cstdio>

namespace onnxquant::os {

Handle open_unnamed(const std::string&, mode_t) { return Handle(); }

bool give_name(const Handle&, const std::string&) { return false; }

bool exchange_files(const std::string& a, const std::string& b) {
  return renamex_np(a.c_str(), b.c_str(), RENAME_SWAP) == 0;
}

}  // namespace onnxquant::os
