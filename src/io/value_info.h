#pragma once

#include <string_view>

#include "onnxquant/ir/type.h"
#include "wire.h"

namespace onnxquant {

struct ValueInfo {
  std::string_view name;
  DeclaredType declared;
};

ValueInfo read_value_info(std::string_view record);
Message write_value_info(std::string_view name, const DeclaredType& declared);

/// What a file can state of an inferred type.
DeclaredType declare(const Type& type);

}  // namespace onnxquant
