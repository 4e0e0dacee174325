// Internal header: not installed, and free to change.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "onnxquant/support/function_ref.h"
#include "onnxquant/support/mapped_file.h"

namespace onnxquant {

/// For a file, and unlike that of any other call in any process.
std::string unique_name();

using PieceSink = FunctionRef<void(std::string_view)>;

/// Maps what `produce` gives its sink, from a file without a name in the system's temporary folder.
/// An error says that onnxquant cannot do `what` there, and that it needs `bytes` free.
std::unique_ptr<MappedFile> map_temporary_file(std::string_view what, uint64_t bytes,
                                               FunctionRef<void(PieceSink)> produce);

}  // namespace onnxquant
