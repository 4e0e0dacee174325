// Internal header: not installed, and free to change.
#pragma once

#include <string>

#include "onnxquant/ir/datum.h"
#include "onnxquant/ir/type.h"

namespace onnxquant {

struct NamedDatum {
  std::string name;
  Datum datum;
};

/// Reads an input_N.pb file. `expected` tells whether it is a tensor, a sequence or an optional.
NamedDatum load_datum(const std::string& path, const DeclaredType& expected);

}  // namespace onnxquant
