// Internal header: not installed, and free to change.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "onnxquant/ir/tensor.h"

namespace onnxquant {

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

/// Atomic, and the same tensors always give the same bytes.
void write_npz(const std::string& path, const NamedTensors& tensors);

}  // namespace onnxquant
