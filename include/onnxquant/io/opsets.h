// Internal header: not installed, and free to change.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "onnxquant/ir/model.h"

namespace onnxquant {

/// The newest ai.onnx opset that libonnx knows.
int newest_known_opset();

/// For an ai.onnx node of a later opset: whether the newest schema that we know has its attributes
/// and allows its numbers of inputs and outputs.
bool fits_known_schema(const Node& node);

/// Rewrites the model for a later ai.onnx opset without changing what it computes, and keeps node
/// and value ids. Does nothing if it is there already.
void raise_opset(Model& model, int opset);

/// A model that computes a standard operator by its function body, with one input for each of the
/// node's inputs that is present, and likewise outputs. Null if it has no body, or if the node
/// does not fit its schema.
std::unique_ptr<Model> expand_function(const Node& node, std::span<const Type> input_types);

/// Every ai.onnx operator that is current in newest_known_opset(), sorted.
const std::vector<std::string>& standard_operators();

}  // namespace onnxquant
