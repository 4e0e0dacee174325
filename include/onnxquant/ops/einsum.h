// Internal header: not installed, and free to change.
#pragma once

#include <vector>

#include "onnxquant/ir/attributes.h"

namespace onnxquant {

/// The labels of an Einsum's axes. A label is a letter's code, or for an axis under the ellipsis,
/// -1 for the last, -2 for the one before, and so on.
struct Equation {
  std::vector<std::vector<int>> inputs;
  std::vector<int> output;
};

/// Throws if the equation is malformed or does not fit operands of these ranks.
Equation parse_equation(const Attributes& attributes, const std::vector<int>& ranks);

}  // namespace onnxquant
