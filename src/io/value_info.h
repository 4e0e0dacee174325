#pragma once

#include <string_view>

#include "onnxquant/ir/type.h"
#include "wire.h"

namespace onnxquant {

struct ValueInfo {
  std::string_view name;
  DeclaredType declared;
  /// Some exporters write -1 for a size that varies, and onnx's checker takes it for a size.
  bool has_negative_size = false;
};

ValueInfo read_value_info(std::string_view record);
Message write_value_info(std::string_view name, const DeclaredType& declared);

bool has_type(const DeclaredType& declared);
/// The name under which the file declared it, or nothing.
std::string name_in_file(const DeclaredType& declared);

/// What a file can state of an inferred type.
DeclaredType declare(const Type& type);
/// An output's declaration as onnx's checker accepts it: without sizes that inference disproves,
/// which folding may expose, and on the main graph with a type and a rank.
DeclaredType declare_output(DeclaredType declared, const Type& type, bool is_main_graph);

}  // namespace onnxquant
