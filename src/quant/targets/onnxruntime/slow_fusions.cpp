// Three of the runtime's operators are slower than their parts. In 1.30 and 1.32,
// SkipLayerNormalization takes over four times as long as an Add and a LayerNormalization, and in
// older releases as long. BiasGelu keeps its bias from the integer product, which adds it for less.
// Softmax swaps its axis with the last, element by element if another lies between them.
#include <algorithm>

#include "emit/writer.h"
#include "onnxquant/io/opsets.h"
#include "onnxquant/ops/decomposition.h"
#include "onnxquant/pattern/queries.h"
#include "onnxquant/support/text.h"
#include "passes.h"

namespace onnxquant {
namespace {

constexpr size_t kTokenRank = 3;

/// The nodes that pass the test, and none if no layer computes in integers.
std::vector<Node*> nodes_beside_integer_layers(const Model& model, const Plan& plan,
                                               bool (*test)(const Node&)) {
  std::vector<Node*> nodes;
  const auto is_integer = [](const NodePlan& layer) { return layer.scheme->input.has_value(); };
  if (std::ranges::none_of(plan.layers(), is_integer)) return nodes;
  model.graph().for_each_node([&](Node& node) {
    if (node.input(0) && node.output() && test(node)) nodes.push_back(&node);
  });
  return nodes;
}

bool is_skip_norm(const Node& node) {
  const auto is_used = [](const Value* value) { return value && !value->uses().empty(); };
  return node.qualified_type() == "com.microsoft::SkipLayerNormalization" && node.input(1) &&
         node.input(2) && node.input(0)->type.element == DataType::kFloat &&
         !is_used(node.output(1)) && !is_used(node.output(2));
}

bool is_biased_gelu(const Node& node) {
  return node.domain == "com.microsoft" && node.input(1) &&
         (node.op_type == "BiasGelu" || node.op_type == "FastGelu");
}

bool is_softmax_across_planes(const Node& node) {
  const Type& type = node.output()->type;
  if (!node.is("Softmax") || type.element != DataType::kFloat || !type.shape) return false;
  const int64_t rank = std::ssize(*type.shape);
  const int64_t given = node.attributes.get_int("axis", -1);
  const int64_t axis = given < 0 ? given + rank : given;
  // A ReduceMax of nothing fails in older releases.
  return axis >= 0 && axis < rank && (*type.shape)[axis].lower_bound() > 1 &&
         std::count_if(type.shape->begin() + axis + 1, type.shape->end(),
                       [](const Dim& dim) { return dim != Dim(1); }) > 1;
}

void spell_out(Node& softmax) {
  constexpr int kAxesInputOpset = 18;
  Value& input = *softmax.input(0);
  const Writer writer = Writer::before(softmax);
  const std::string name = softmax.output()->name();
  const auto add = [&](std::string_view op_type, const std::vector<Value*>& inputs,
                       Attributes attributes = {}) {
    return &writer.add(op_type, inputs, cat(name, '_', lower_case(op_type)), DataType::kFloat,
                       std::move(attributes));
  };
  const Shape axis{softmax.attributes.get_int("axis", -1)};
  Value* axes = &writer.constant(cat(name, "_axes"), Tensor::vector(axis));
  Value* greatest = softmax.opset() < kAxesInputOpset ? add("ReduceMax", {&input}, {{"axes", axis}})
                                                      : add("ReduceMax", {&input, axes});
  Value* powers = add("Exp", {add("Sub", {&input, greatest})});
  softmax.op_type = "Div";
  softmax.attributes = {};
  softmax.set_inputs({powers, add("ReduceSum", {powers, axes})});
}

/// Whether the runtime may fuse this Add and a layer normalization, whole or spelled out.
bool is_sum_before_norm(const Node& node) {
  const auto has_tokens = [](const Value* value) {
    return value && value->type.shape && value->type.shape->size() == kTokenRank;
  };
  const std::vector<Use>& uses = node.output()->uses();
  const auto is_read_by = [&](std::string_view op_type) {
    return std::ranges::any_of(uses, [&](const Use& use) { return use.node->is(op_type); });
  };
  return node.is("Add") && std::ranges::all_of(node.inputs(), has_tokens) &&
         (uses.size() == 1 ? is_read_by("LayerNormalization")
                           : uses.size() == 2 && is_read_by("ReduceMean") && is_read_by("Sub"));
}

}  // namespace

void split_slow_fusions(Model& model, const Plan& plan) {
  for (Node* norm : nodes_beside_integer_layers(model, plan, is_skip_norm)) {
    const Decomposition& parts = *find_decomposition(norm->domain, norm->op_type);
    raise_opset(model, parts.opset);
    const Type type = norm->output()->type;
    const NodeId first = model.node_id_limit();
    decompose(*norm, parts);
    for (NodeId id = first; id < model.node_id_limit(); ++id) model.node(id).output()->type = type;
  }
  for (Node* gelu : nodes_beside_integer_layers(model, plan, is_biased_gelu)) {
    Value& input = *gelu->input(0);
    gelu->set_inputs({&Writer::before(*gelu).add(
        "Add", gelu->inputs(), cat(input.name(), "_biased"), input.type.element)});
    if (gelu->op_type == "BiasGelu") gelu->op_type = "Gelu";
  }
}

void spell_out_slow_softmaxes(Model& model, const Plan& plan) {
  for (Node* softmax : nodes_beside_integer_layers(model, plan, is_softmax_across_planes)) {
    spell_out(*softmax);
  }
}

void keep_sums_from_norms(Model& model, const Plan& plan) {
  for (const Node* add : nodes_beside_integer_layers(model, plan, is_sum_before_norm)) {
    // A Reshape to the same sizes copies nothing.
    Value& sum = *add->output();
    const Writer writer = Writer::after(sum);
    Value& same = writer.constant(cat(sum.name(), "_shape"), Tensor::vector(Shape(kTokenRank, 0)));
    writer.append("Reshape", sum, same, "_sum");
  }
}

}  // namespace onnxquant
