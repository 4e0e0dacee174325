// Internal header: not installed, and free to change.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onnxquant/ir/model.h"
#include "onnxquant/quant/plan/options.h"
#include "onnxquant/quant/plan/scheme.h"

namespace onnxquant {

struct BlockLayer;
struct Plan;
struct Statistics;

/// A scheme that a runtime has kernels for.
struct OpRule {
  std::vector<std::string_view> op_types;
  Scheme scheme;
  /// For a kernel that takes only some forms of the operators.
  bool (*accepts)(Node&) = nullptr;
  /// In a whole graph: whether it counts only if the user chooses the activations' type.
  bool is_on_request = false;
};

/// An edit of the written graph that only one runtime needs.
struct TargetPass {
  enum class Stage { kAfterActivations, kAfterWeights };

  Stage stage;
  void (*apply)(Model&, const Plan&);
};

/// What a runtime makes of weights in blocks.
struct BlockSupport {
  /// One for each width, from the narrowest, with its usual block size.
  std::vector<Format> formats;
  /// Blocks are powers of two from the one to the other.
  int smallest = 16;
  int largest = 256;
  /// Whether a row may end in part of a block.
  bool pads_rows = false;
  void (*write)(Model&, std::span<const BlockLayer>) = nullptr;
};

/// What one runtime makes of a QDQ model. Each is a folder of src/quant/targets.
struct Target {
  std::string_view name;
  /// What --activations and --weights may put in the place of a rule's formats.
  std::vector<Format> activations;
  std::vector<Format> weights;
  /// For each mode, the first that fits a node counts. If the target takes whole graphs, all that
  /// fit do, from the cheapest to the safest.
  /// Asking for float8 leaves only its rules.
  std::vector<OpRule> rules;
  /// The forms of a layer that the cost model may choose.
  std::vector<Rewrite> rewrites;
  /// Whether an Add fuses into the convolution that makes one of its inputs, so that only the other
  /// input is quantized.
  bool fuses_residual_add = false;
  /// Whether it makes one kernel of an attention, so that both products are quantized or neither.
  bool fuses_attention = false;
  /// Whether it computes in 16-bit floats. If not, a half-precision model is widened.
  bool computes_in_half = false;
  /// Whether it runs com.microsoft's MultiHeadAttention, so that fused attention can stay fused.
  bool keeps_attention = false;
  /// Whether its GroupQueryAttention takes keys and values as int8.
  bool runs_int8_cache = false;
  /// Whether it compiles a graph of fixed shapes as a whole, as an NPU does. Then every node that
  /// has a rule is integer, and the choice that is left is among the rules.
  bool takes_whole_graphs = false;
  /// Whether a weight that is also listed as an input stays one, and so gets no fast kernel.
  bool overrides_weights = false;
  /// One for each kind of CPU. Without any, every layer is taken to gain.
  std::vector<Costs> costs;
  std::vector<TargetPass> passes;
  BlockSupport blocks;
  /// Respells the prepared float model in the operators that it has rules for, before calibration.
  void (*lower)(Model&) = nullptr;
  /// The same for what only the ranges tell. It keeps the statistics in step.
  void (*lower_by_ranges)(Model&, Statistics&) = nullptr;
  /// A phrase for what a finished plan asks of the hardware, or nothing.
  std::string (*requirement)(const Plan&) = nullptr;

  std::span<const Costs> costs_for(const QuantOptions& options) const;
  bool has_mode(Mode mode) const;
  /// With the formats that the options choose. Empty if no rule fits.
  std::optional<Scheme> scheme_for(Node& node, Mode mode, const QuantOptions& options) const;
  /// For whole graphs: the schemes of all rules that fit the node and the types asked for.
  std::vector<Scheme> schemes_for(Node& node, const QuantOptions& options) const;
};

/// Whether the user's costs come from an Arm CPU.
bool is_for_arm(const QuantOptions& options);

/// Either type asks for both, since no kernel multiplies float8 with integers.
bool wants_float8(const QuantOptions& options);

}  // namespace onnxquant
