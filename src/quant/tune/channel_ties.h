#pragma once

#include <map>
#include <set>
#include <vector>

#include "onnxquant/pattern/layer.h"
#include "onnxquant/support/function_ref.h"

namespace onnxquant {

/// Which channels (axis 1) can be multiplied by a positive factor without changing what the model
/// computes. A convolution applies the factor; Relu, pooling, Add, Concat and shuffles pass it on;
/// the layers that read the channel divide it out. Channels that are added share one factor.
struct ChannelTies {
  int factor_count = 0;
  /// For each channel of a tensor, its factor's index or kUnscaled. A tensor whose channels have
  /// been moved off axis 1 has an empty list. One without any factor is not here.
  std::map<ValueId, std::vector<int>> factors;
  /// The tensors whose factors must be divided out at once, since their uses expect none.
  std::set<ValueId> exits;
};

struct TieRules {
  /// Whether a layer's weights may be changed.
  FunctionRef<bool(const Layer&)> may_change;
  /// Whether a tensor may hold scaled channels.
  FunctionRef<bool(const Value&)> may_scale;
  /// Whether dividing a tensor's factors out at once is worth a node, if that can be done.
  FunctionRef<bool(const Value&)> may_exit;
};

ChannelTies find_channel_ties(const Model& model, const TieRules& rules);

}  // namespace onnxquant
