// Internal header: not installed, and free to change.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "onnxquant/compute/vector.h"
#include "onnxquant/ir/graph.h"

/// Small questions about nodes and values, each answered once for all later layers.
namespace onnxquant {

/// Whether it is one of these operators of the default domain.
bool is_one_of(const Node& node, std::initializer_list<std::string_view> op_types);
bool is_made_by(const Value* value, std::string_view op_type);
/// The node of the only use if that is in the value's own graph, or null.
Node* only_local_user(const Value& value);

/// Whether it is one of the usual functions that go element by element, over broadcast operands.
bool is_elementwise(const Node& node);

/// Also true if its type is unknown. False for null.
bool may_be_float(const Value* value);
/// Whether it makes floats, and is not a conversion from integers or a holder of subgraphs.
bool computes_floats(const Node& node);
/// Whether a DequantizeLinear makes it, perhaps through nodes that only move values.
bool is_dequantized(const Value* value);
/// The one scale of a value that the model itself dequantizes from bytes.
std::optional<float> given_scale(const Value& value);

/// The constant matrix that a Transpose turns into this value, or null. Tied weights stay in that
/// form, so that they are stored once.
Value* transposed_weights(const Value* value);

/// Of a Relu, or of a Clip whose bounds are constants that a float holds exactly.
std::optional<compute::Clamp> clamp_bounds(const Node& node);

/// Clip(slope * x + offset, 0, 1).
struct HardSigmoid {
  float slope;
  float offset;
};
/// Empty for any other node, and for one that does not rise through its offset.
std::optional<HardSigmoid> as_hard_sigmoid(const Node& node);

}  // namespace onnxquant
