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

/// How far a model is quantized, by any tool.
struct QuantizedShare {
  bool has_quantized_operators = false;
  int64_t float_weights = 0;
  /// Of eight bits or fewer.
  int64_t narrow_weights = 0;

  bool is_quantized() const { return has_quantized_operators || narrow_weights > 0; }
  /// No command makes a model less quantized, so `other` cannot have been made from this one.
  bool exceeds(const QuantizedShare& other) const {
    return (has_quantized_operators && !other.is_quantized()) ||
           (narrow_weights > other.narrow_weights && float_weights < other.float_weights);
  }
};
QuantizedShare quantized_share(const Model& model);

}  // namespace onnxquant
