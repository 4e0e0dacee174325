// Internal header: not installed, and free to change.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "onnxquant/calib/range.h"
#include "onnxquant/ir/model.h"
#include "onnxquant/quant/target.h"

/// What is quantized and how. Placement sets the structure; the fields under "Numbers" are filled
/// in afterwards. A plan refers to nodes and values by id, so it holds for its model's clones too.
namespace onnxquant {

/// One scale and zero point, shared by tensors between which values only move.
struct Grid {
  /// The value whose statistics set the range.
  ValueId source = 0;
  DataType type = DataType::kUint8;
  /// Whether the zero point must be 0.
  bool symmetric = false;
  /// The bounds of a Relu or Clip that the runtime drops only if both ends of the grid, computed in
  /// float32, lie within them. The upper one may be infinite.
  std::optional<Range> limits;
  /// Its readers make the same of every value below this, as a hard swish does below -3, so the
  /// range need not reach lower.
  std::optional<float> floor;

  // Numbers.
  float scale = 0;
  int zero_point = 0;
};

struct Reader {
  NodeId node = 0;
  int input = 0;
};

/// A QuantizeLinear and its DequantizeLinear. A value may have several, with different readers.
struct Pair {
  ValueId value = 0;
  /// An index into Plan::grids.
  int grid = 0;
  /// True if the producer computes integers, so that every use reads the pair, graph outputs too.
  bool at_source = false;
  /// The integer nodes that read it. Unless it is at the source, other uses keep the float value.
  std::vector<Reader> readers;
  /// Whether it may take a multiplier: it is not at the source, has its grid to itself, and only
  /// kMatrix layers read it, with their channels last.
  bool can_smooth = false;

  // Numbers.
  /// Empty, or a factor for each channel, applied before quantizing. The grid is then that of the
  /// product, and the readers' weights have been divided by it.
  std::vector<float> multiplier;
};

enum class LayerMode {
  /// Integer arithmetic on an input with a pair.
  kStatic,
  /// Integer arithmetic on an input whose range is found on each run.
  kDynamic,
  /// Float arithmetic on weights that are stored as integers. Every table is of this kind.
  kWeightsOnly,
};

/// An equal form of a convolution that the target runs faster. Weights keep the node's own shape.
enum class Rewrite { kNone, kPadInputChannels, kRepeatInputChannels };

struct LayerPlan {
  /// as_layer() gives its view.
  NodeId node = 0;
  LayerMode mode = LayerMode::kStatic;
  /// An index into Plan::pairs for kStatic. It is -1 otherwise, and when the model already
  /// quantizes the input, with `given_input_scale`.
  int input_pair = -1;
  float given_input_scale = 0;
  /// Whether there is a scale for each index of Layer::weight_axis, or one in all.
  bool per_channel = true;
  /// The pairs of weights whose sum must stay within 128, with exemptions and rewrites allowed for.
  Pairing pairing = Pairing::kNone;
  /// Whether the bias is stored as int32 at input scale x weight scale, into which it must fit.
  bool integer_bias = false;
  Rewrite rewrite = Rewrite::kNone;
  /// Whether a table holds the same integers, which then keep the layout of the float weights.
  bool is_tied = false;

  // Numbers.
  /// Symmetric int8 in the shape of Layer::float_weights(), whatever Plan::weight_type is.
  Tensor weights;
  std::vector<float> scales;
  /// One for each output channel, in place of Layer::float_bias(). Empty keeps that.
  std::vector<float> bias;
};

/// The two weight inputs of an LSTM, GRU or RNN.
struct RecurrentPlan {
  NodeId node = 0;
  /// kDynamic, which only an LSTM has, or kWeightsOnly.
  LayerMode mode = LayerMode::kWeightsOnly;

  // Numbers, for W and then R.
  /// Symmetric int8: [directions, inputs, gates x hidden size].
  std::array<Tensor, 2> weights;
  /// [directions, gates x hidden size].
  std::array<Tensor, 2> scales;
};

enum class FloatReason {
  kExcluded,
  kNotIncluded,
  kSensitive,
  kSlower,
  kWeightsOnly,
  kAlwaysEmpty,
  kAlwaysZero,
  kNeverReached,
  kUnavailable,
  kNotFinite,
  kMixedRanges,
  kCoordinates,
  kAfterLastLayer,
  kNoIntegerForm,
  kNoWeights,
  kOddWeights,
  kSmallTable,
  kSharedTable,
  kFloatNeighbours,
};

/// A stable word for scripts, and a phrase for people.
std::string_view reason_code(FloatReason reason);
std::string_view reason_phrase(FloatReason reason);

struct Plan {
  const Target* target = nullptr;
  /// kInt8, or kUint8, which is stored with a zero point of 128.
  DataType weight_type = DataType::kInt8;
  /// The type of what is not quantized. Empty keeps the model's.
  std::optional<DataType> float_type;

  std::vector<Grid> grids;
  std::vector<Pair> pairs;
  /// In the model's order.
  std::vector<LayerPlan> layers;
  std::vector<RecurrentPlan> recurrent_layers;
  /// The other nodes that run as integer or are fused into one that does.
  std::vector<NodeId> integer_nodes;
  /// Every other node that computes floats.
  std::map<NodeId, FloatReason> float_nodes;
  /// Those of them that float16 cannot hold: coordinates, and values beyond its range.
  std::vector<NodeId> full_precision_nodes;
  /// From the target's cost model. Empty if there are no sizes to go by.
  std::optional<double> predicted_speedup;
};

/// The scale of the integers that a kStatic layer reads.
float input_scale_of(const LayerPlan& layer, const Plan& plan);

/// What a plan does with one node.
struct PlannedNode {
  const Node* node = nullptr;
  /// Whether it is a convolution, a matrix product with weights, a recurrent layer or a table.
  bool has_weights = false;
  /// Empty if it is quantized.
  std::optional<FloatReason> reason;
};

/// The nodes that compute floats, in the model's order. Call it before emit() changes the model.
std::vector<PlannedNode> planned_nodes(const Model& model, const Plan& plan);

}  // namespace onnxquant
