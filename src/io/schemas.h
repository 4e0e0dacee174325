#pragma once

#include "onnxquant/ir/graph.h"

namespace onnxquant {

/// Whether every runtime can infer the node's outputs: it is one of ONNX's own operators.
bool is_standard(const Node& node);

}  // namespace onnxquant
