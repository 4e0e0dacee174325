#include "onnxquant/system/failure.h"

namespace onnxquant::os {

// By way of errno's names, since Windows' own texts are in the user's code page.
Failure::Failure(std::error_code code)
    : std::runtime_error(code.default_error_condition().message()),
      is_missing(code == std::errc::no_such_file_or_directory) {}

}  // namespace onnxquant::os
