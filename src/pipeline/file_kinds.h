// What an output would replace.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "onnxquant/pipeline/outputs.h"

namespace onnxquant {

/// By its first bytes. Nothing if there is no regular file, or an empty one.
std::optional<FileKind> kind_of_file(const std::string& path);
/// "an ONNX model".
std::string_view describe(FileKind kind);

/// Whether `other` is less quantized than the files of `prepared`, and so was not made from them.
/// Any tool may have quantized either.
bool is_less_quantized(const Model& other, const Model& prepared);

}  // namespace onnxquant
