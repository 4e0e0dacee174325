// Small questions about nodes and values that placement and emission share.
#pragma once

#include <optional>

#include "onnxquant/calib/range.h"
#include "onnxquant/ir/graph.h"

namespace onnxquant {

/// Also true if its type is unknown. False for null.
bool may_be_float(const Value* value);
/// Whether it makes floats, and is not a conversion from integers or a holder of subgraphs.
bool computes_floats(const Node& node);
bool is_made_by(const Value* value, std::string_view op_type);
/// Whether a DequantizeLinear makes it, perhaps through nodes that only move values.
bool is_dequantized(const Value* value);
/// The node of the only use if that is in the value's own graph, or null.
Node* only_local_user(const Value& value);
/// The value of a constant input with one element.
std::optional<float> scalar_input(const Node& node, size_t index);
/// Of a Relu, or a Clip with constant bounds.
std::optional<Range> clamp_bounds(const Node& node);
/// Whether a matrix that is read by row is worth storing as integers. Narrow ones hold coordinates.
bool is_large_table(const Tensor& table);

}  // namespace onnxquant
