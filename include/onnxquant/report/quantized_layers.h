// Internal header: not installed, and free to change.
#pragma once

#include <vector>

#include "onnxquant/ir/model.h"
#include "onnxquant/report/report.h"

namespace onnxquant {

/// A convolution, matrix product or table whose weights or data are integers.
bool is_quantized_layer(const Node& node);

/// Which layers of any tool's model are quantized. It cannot tell why the others are not.
std::vector<NodeOutcome> read_outcomes(const Model& quantized);

}  // namespace onnxquant
