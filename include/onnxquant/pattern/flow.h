// Internal header: not installed, and free to change.
#pragma once

#include <vector>

#include "onnxquant/ir/model.h"

/// Where values come from, and where they go.
namespace onnxquant {

/// By the values' ids.
using ValueSet = std::vector<bool>;

/// Marks the outputs of the nodes that `starts` picks, and all that is computed from their values.
ValueSet downstream_of(const Model& model, FunctionRef<bool(const Node&)> starts);

/// The value before it was moved, scaled, averaged or cast.
const Value& source_of(const Value& value, bool* is_transposed = nullptr);

}  // namespace onnxquant
