// Each rewrite looks at one node whose types are inferred, and returns whether it changed the
// graph. It leaves alone a node that does not fit its inputs, which may be in a branch that never
// runs, and throws on one whose attributes are malformed.
#pragma once

#include <string>
#include <unordered_map>

#include "editing.h"
#include "onnxquant/ir/datum.h"

namespace onnxquant {

/// Whether the node is known to give the same outputs for the same inputs, and may be folded or
/// merged. The Q/DQ nodes of a quantized model may not: runtimes read them as instructions.
bool is_pure(const Node& node);

/// A tensor for each output that the node has, or nothing if it fails on these inputs.
std::vector<Datum> try_to_run(const Node& node, std::vector<Datum> inputs);

/// Computes a node whose inputs are all constants. That includes the QuantizeLinear of a weight.
bool fold_constants(Node& node, GrowthBudget& budget);
/// Moves a Transpose or Reshape of dequantized weights into their stored integers.
bool fold_into_levels(Node& node);
/// Replaces a node whose result shape inference knows.
bool fold_proved_contents(Node& node);
/// Gives a Reshape a constant target, where each size that varies is the input's own.
bool fold_reshape_target(Node& reshape);
/// The branch that an If always takes, or null.
Graph* taken_branch(const Node& node);
void inline_branch(Node& node, Graph& branch);

/// Removes a node that returns its input as it is.
bool remove_no_op(Node& node, bool trust_shapes);
/// Removes the default values that a runtime is known to refuse. All others stay, since an importer
/// may have a default of its own: TensorRT reads a missing `upper` of Trilu as 0.
void drop_refused_attributes(Node& node);

/// Undoes the Flatten and Reshape around a Softmax of an old opset, where they change nothing.
/// Otherwise it frees the Reshape of `allowzero`, if it can.
bool unflatten_softmax(Node& flatten);
/// Writes the spellings of hard sigmoid and hard swish with a HardSigmoid node.
bool use_hard_sigmoid(Node& node);
/// Writes an Einsum of an activation and a weight as a MatMul.
bool respell_einsum(Node& einsum);

/// Folds a BatchNormalization, or arithmetic with one constant for each channel, into the Conv,
/// ConvTranspose or Gemm before it.
bool fold_into_weights(Node& node, GrowthBudget& budget);
bool fold_gemm_factors(Node& gemm, GrowthBudget& budget);
/// Moves a Pad with zeros into the Conv after it.
bool fold_padding(Node& conv);

/// Stores once the equal weights that folding made from a shared one. Values from `first_folded`
/// on are folding's.
void merge_folded_weights(Graph& graph, ValueId first_folded);

/// Merges nodes of one graph that compute the same thing. Give it the nodes in order.
class CommonNodes {
 public:
  bool merge(Node& node);

 private:
  std::unordered_map<std::string, Node*> first_with_key_;
};

}  // namespace onnxquant
