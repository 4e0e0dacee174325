// Internal header: not installed, and free to change.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "onnxquant/ir/graph.h"

namespace onnxquant {

/// One view of a node that multiplies by constant float weights, or looks rows of them up.
struct Layer {
  /// kMatrix is MatMul or Gemm; kTable is a Gather of the rows of a matrix; kRecurrent is one of
  /// the two weights of an LSTM, GRU or RNN, whose directions count as groups.
  enum class Kind { kConv, kConvTranspose, kMatrix, kTable, kRecurrent };

  Kind kind = Kind::kMatrix;
  Node* node = nullptr;
  /// The data; a table's indices.
  Value* input = nullptr;
  Value* weight = nullptr;
  /// The node's input that holds it.
  int weight_index = 1;
  /// Whether the node reads `weight` through a Transpose.
  bool is_transposed = false;
  /// A constant with one element, or one for each output channel. Null if there is no such bias.
  Value* bias = nullptr;
  /// The Add after a MatMul that holds the bias, or null.
  Node* bias_add = nullptr;
  /// The result with its bias added.
  Value* output = nullptr;

  /// The weight's axis that scales run along: output channels, or a table's rows. A grouped
  /// ConvTranspose has only one group's channels there, and its groups follow each other on axis 0.
  int weight_axis = 0;
  /// The weight's axis that is summed over. For a Conv it holds one group's input channels.
  int weight_input_axis = 1;
  /// Where the channels are in `input` and `output`: 1 for convolutions, else mostly -1.
  int input_axis = -1;
  int output_axis = -1;

  /// Of all groups together.
  int64_t input_channels = 0;
  int64_t output_channels = 0;
  int64_t groups = 1;
  /// The size of a convolution's kernel: 9 for 3x3.
  int64_t taps = 1;

  /// Several groups, each with one input and one output channel.
  bool is_depthwise() const;
  /// One matrix, which multiplies the last axis of the input.
  bool is_plain_product() const;
  bool is_grouped_transpose() const { return kind == Kind::kConvTranspose && groups > 1; }
  /// A Gemm's factor on the product, and 1 for any other layer.
  float alpha() const;
  /// As float32 in the weight's own shape, with that multiplied in.
  Tensor float_weights() const;
  /// One for each output channel, with a Gemm's beta multiplied in; zeros if there is no bias.
  std::vector<float> float_bias() const;
};

/// Empty for any other node, and for weights that are empty, of a rank that makes no sense, or on
/// the left of a product. A MatMul's weight may have batch axes before its last two.
std::optional<Layer> as_layer(Node& node);

/// The same, or both views of a recurrent node.
std::vector<Layer> layers_of(Node& node);

}  // namespace onnxquant
