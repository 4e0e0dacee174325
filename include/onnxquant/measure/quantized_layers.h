// Internal header: not installed, and free to change.
#pragma once

#include "onnxquant/ir/model.h"

namespace onnxquant {

/// A convolution, matrix product or table whose weights or data are integers.
bool is_quantized_layer(const Node& node);

}  // namespace onnxquant
