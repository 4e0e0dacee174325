// Internal header: not installed, and free to change.
#pragma once

#include "onnxquant/ir/model.h"

namespace onnxquant {

/// Sets the type of every value, in subgraphs too. It always finishes and never guesses.
void infer_shapes(Model& model);

}  // namespace onnxquant
