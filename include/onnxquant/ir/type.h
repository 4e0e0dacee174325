// Internal header: not installed, and free to change.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "onnxquant/ir/data_type.h"
#include "onnxquant/ir/dim.h"

namespace onnxquant {

/// What shape inference has proved about a value. The default is "nothing".
struct Type {
  DataType element = DataType::kUndefined;
  /// Empty if even the rank is unknown. For a sequence, what holds for each of its tensors.
  std::optional<Dims> shape;
  /// The elements of a small integer tensor, in row-major order.
  std::optional<Dims> contents;
  bool is_sequence = false;
  bool is_optional = false;
};

/// A dim as a file states it: a size, a name, or neither.
struct DeclaredDim {
  std::optional<int64_t> size;
  std::string name;
};

/// What the file says about a value. It binds only on the model's inputs; elsewhere it is a hint.
struct DeclaredType {
  DataType element = DataType::kUndefined;
  std::optional<std::vector<DeclaredDim>> shape;
  bool is_sequence = false;
  bool is_optional = false;
  /// The file's own record, so that saving keeps what the fields above cannot hold.
  std::string opaque;
};

}  // namespace onnxquant
