// A model as placement sees it: each node together with what the runtime fuses into it.
#pragma once

#include <optional>
#include <vector>

#include "observations.h"
#include "onnxquant/ops/operator.h"
#include "onnxquant/quant/layer.h"
#include "onnxquant/quant/placement.h"
#include "onnxquant/quant/selection.h"

namespace onnxquant {

/// Everything that placement goes by.
struct Circumstances {
  const Model& model;
  const Target& target;
  const QuantOptions& options;
  const Sensitivity& sensitivity;
  NodeSettings settings;
  Observations seen;
};

struct Unit {
  Node* node = nullptr;
  Role role = Role::kFloatOnly;
  std::optional<Layer> layer;
  /// The Add of a bias and a clamp, which follow the node's fate.
  std::vector<Node*> fused;
  /// The inputs that it would read through a pair.
  std::vector<int> data_inputs;
  /// The results of its last node.
  std::vector<Value*> outputs;
  /// Whether, as integer, its outputs are integers too.
  bool writes_integers = false;
  /// What its output's grid must stay within.
  std::optional<Range> limits;
  /// Why it cannot be integer, if it cannot.
  std::optional<FloatReason> obstacle;
  /// Whether an override asks for it to be integer.
  bool is_demanded = false;
  /// Whether the model came with it quantized.
  bool is_given = false;

  bool is_table() const { return layer && layer->kind == Layer::Kind::kTable; }
};

/// The nodes that compute floats, in the model's order.
std::vector<Unit> find_units(const Circumstances& circumstances);

/// Why the options, or the node's own form, rule a node out whatever the data; empty if they do
/// not.
std::optional<FloatReason> ruled_out(const Node& node, const std::optional<Layer>& layer,
                                     const NodeSettings& settings);

/// The one scale of a value that the model itself dequantizes.
std::optional<float> given_scale(const Value& value);

}  // namespace onnxquant
