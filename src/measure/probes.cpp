#include "onnxquant/measure/probes.h"

#include <algorithm>

#include "onnxquant/exec/executor.h"
#include "onnxquant/ops/operator.h"
#include "onnxquant/pattern/flow.h"
#include "onnxquant/pattern/queries.h"

namespace onnxquant {
namespace {

class ProbeFinder {
 public:
  explicit ProbeFinder(const Model& model)
      : model_(model),
        perturbed_(downstream_of(model,
                                 [](const Node& node) {
                                   const Role role = role_of(node);
                                   return role == Role::kWeighted || role == Role::kRecurrent ||
                                          (node.is("Gather") && node.constant_input(0) &&
                                           is_floating(node.constant_input(0)->type()));
                                 })),
        judged_(model.value_id_limit()),
        selecting_(model.node_id_limit()) {}

  Probes find() {
    const Graph& graph = model_.graph();
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      probes_.judged.push_back({graph.output_slots[i].name});
      judged_[graph.outputs()[i]->id()] = true;
    }
    graph.for_each_node([&](const Node& node) { visit(node); });
    for (const Node* node : unsupported_nodes(model_)) judge_inputs(*node);

    const ValueSet selected =
        downstream_of(model_, [&](const Node& node) { return selecting_[node.id()]; });
    const ValueSet reordered = downstream_of(model_, [&](const Node& node) {
      const bool compares = node.output() && node.output()->type.element == DataType::kBool;
      return (selecting_[node.id()] && !compares) || role_of(node) == Role::kSelects ||
             !node.subgraphs().empty();
    });
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      const Value* output = graph.outputs()[i];
      probes_.judged[i].follows_selection = selected[output->id()];
      probes_.judged[i].is_thresholded =
          selected[output->id()] && !reordered[output->id()] && may_be_float(output);
    }
    return std::move(probes_);
  }

 private:
  bool is_perturbed_float(const Value* value) const {
    return value && perturbed_[value->id()] && may_be_float(value);
  }

  void visit(const Node& node) {
    if (role_of(node) == Role::kReadsShape || !node.subgraphs().empty() ||
        node.op_type.ends_with("QuantizeLinear") ||
        std::ranges::none_of(node.inputs(), [&](Value* in) { return is_perturbed_float(in); })) {
      return;
    }
    for (const Value* output : node.outputs()) {
      if (!output || may_be_float(output) || only_blends(*output)) continue;
      probes_.decisions.push_back(output->name());
      // A decision that is taken from the float model hides every error before it.
      selecting_[node.id()] = true;
      judge_inputs(node);
    }
  }

  /// The condition of a Where changes no shape and no order.
  static bool only_blends(const Value& value) {
    return !value.uses().empty() && std::ranges::all_of(value.uses(), [](const Use& use) {
      return use.node->is("Where") && may_be_float(use.node->output());
    });
  }

  void judge_inputs(const Node& node) {
    for (size_t index = 0; index < node.inputs().size(); ++index) {
      const Value* input = node.input(index);
      if (!is_perturbed_float(input) || judged_[input->id()]) continue;
      judged_[input->id()] = true;
      probes_.judged.push_back({input->name(), false, false, &node, index});
    }
  }

  const Model& model_;
  /// What quantizing can change.
  ValueSet perturbed_;
  ValueSet judged_;
  std::vector<bool> selecting_;
  Probes probes_;
};

}  // namespace

Probes find_probes(const Model& model) { return ProbeFinder(model).find(); }

}  // namespace onnxquant
