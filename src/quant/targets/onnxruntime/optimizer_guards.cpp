// ONNX Runtime rewrites a graph as it loads it. These keep it from the rewrites of a QDQ model that
// end in an error, a crash or a wrong result.
#include <algorithm>
#include <map>

#include "emit/writer.h"
#include "guards.h"
#include "onnxquant/ops/operator.h"
#include "onnxquant/pattern/queries.h"
#include "onnxquant/support/text.h"
#include "passes.h"

namespace onnxquant {
namespace {

/// An integer Conv computes with its channels last, and the runtime hands that layout on. All of
/// 1.17 to 1.32 overlook `axes` then, and have no cubic kernel for it, or none that shrinks.
bool needs_channels_first(const Node& node) {
  if (node.is("Pad")) return node.input(3) != nullptr;
  return node.is("Resize") &&
         (node.attributes.has("axes") || node.attributes.get_string("mode", "") == "cubic");
}

/// No layout is handed through a Reshape that drops an axis. Neither node copies anything.
void keep_channels_first(Node& node) {
  Value& input = *node.input(0);
  const Writer writer = Writer::before(node);
  const std::string name = cat(input.name(), "_channels_first");
  const DataType type = input.type.element;
  Value& last = writer.constant(cat(name, "_axis"), Tensor::vector(std::vector<int64_t>{-1}));
  Value& wider = writer.add("Unsqueeze", {&input, &last}, cat(name, "_wider"), type);
  Value& shape = writer.add("Shape", {&input}, cat(name, "_shape"), DataType::kInt64);
  node.set_input(0, &writer.add("Reshape", {&wider, &shape}, name, type));
}

bool moves_or_clamps(const Node* node) {
  return node && (role_of(*node) == Role::kMovesValues || role_of(*node) == Role::kClamps);
}

/// Makes the subgraphs that read a value read the result of an operator on it.
void copy_for_subgraphs(Value& value, std::string_view op_type, const Attributes& attributes) {
  Value* copy = nullptr;
  for (const Use& use : std::vector(value.uses())) {
    if (&use.node->graph() == &value.graph()) continue;
    if (!copy) {
      copy = &Writer::after(value).add(op_type, {&value}, cat(value.name(), "_captured"),
                                       value.type.element, attributes);
    }
    use.node->set_input(use.index, copy);
  }
}

/// 1.17 to 1.32 drop a clamp that the next encoding makes needless, and moves that undo each other.
/// If that leaves two pairs back to back and a subgraph reads the second, they crash.
void guard_captured_integers(const Node& quantize) {
  const Value& source = *quantize.input(0);
  if (moves_or_clamps(source.producer()) && source.type.shape != Dims{}) {
    copy_for_subgraphs(*quantize.output(), "Concat", {{"axis", int64_t{0}}});
  }
}

/// 1.17 to 1.32 put a pair after each move that follows one, and crash if a subgraph reads it.
void guard_captured_floats(Value& moved) {
  const auto is_capture = [&](const Use& use) { return &use.node->graph() != &moved.graph(); };
  if (std::ranges::any_of(moved.uses(), is_capture) && is_dequantized(&moved)) {
    copy_for_subgraphs(moved, "Sum", {});
  }
}

/// From opset 21, 1.32 writes the type into the pair that it puts after a move. It then makes an
/// int8 pair uint8, and refuses the contradiction.
void guard_signed_move(Node& move) {
  constexpr int kOutputTypeOpset = 21;
  const Value* input = move.input(0);
  const Value* integers =
      is_made_by(input, "DequantizeLinear") ? input->producer()->input(0) : nullptr;
  const Node* next = only_local_user(*move.output());
  if (move.opset() >= kOutputTypeOpset && integers && integers->type.element == DataType::kInt8 &&
      !(next && next->is("QuantizeLinear"))) {
    guard_input(move);
  }
}

/// 1.17 to 1.21 fail to drop a Clip before a pair unless a node of its own graph feeds it. They may
/// first have dropped or shifted the moves and clamps before it.
void guard_leading_clip(Node& clip) {
  const Value* source = clip.input(0);
  const auto is_made_here = [&] { return source->producer() && &source->graph() == &clip.graph(); };
  while (is_made_here() && moves_or_clamps(source->producer()) && source->producer()->input(0)) {
    source = source->producer()->input(0);
  }
  if (!is_made_here() && precedes_pair(clip.output())) guard_input(clip);
}

/// 1.21 to 1.30 fuse a Conv and its Relu wrongly if the zero point after them is in an outer graph.
void copy_encodings_into(Graph& graph) {
  std::map<ValueId, Value*> copies;
  for (Node* node : graph.nodes()) {
    if (!node->is("QuantizeLinear") && !node->is("DequantizeLinear")) continue;
    for (const size_t index : {1, 2}) {
      const Tensor* constant = node->constant_input(index);
      if (!constant || constant->size() != 1 || &node->input(index)->graph() == &graph) continue;
      Value*& copy = copies[node->input(index)->id()];
      if (!copy) copy = &graph.add_constant(node->input(index)->name(), *constant);
      node->set_input(index, copy);
    }
  }
}

std::vector<Node*> nodes_with_data(const Model& model) {
  std::vector<Node*> nodes;
  model.graph().for_each_node([&](Node& node) {
    if (node.input(0) && node.output()) nodes.push_back(&node);
  });
  return nodes;
}

}  // namespace

void guard_against_optimizer(Model& model, const Plan& plan) {
  if (plan.pairs.empty()) return;
  for (Node* node : nodes_with_data(model)) {
    if (needs_channels_first(*node)) keep_channels_first(*node);
  }
  for (Node* node : nodes_with_data(model)) {
    if (node->is("QuantizeLinear")) guard_captured_integers(*node);
    if (node->is("Clip")) guard_leading_clip(*node);
    if (role_of(*node) != Role::kMovesValues) continue;
    guard_signed_move(*node);
    guard_captured_floats(*node->output());
  }
  model.graph().for_each_graph([](Graph& graph) { copy_encodings_into(graph); });
}

}  // namespace onnxquant
