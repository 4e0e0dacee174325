#include "onnxquant/ir/consistency.h"

#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

class Checker {
 public:
  Checker(const Model& model, std::string_view stage)
      : model_(model),
        stage_(stage),
        is_visible_(model.value_id_limit()),
        reads_(model.value_id_limit()) {}

  void check(const Graph& graph) {
    std::vector<const Value*> defined;
    const auto define = [&](const Value* value, const Node* producer, bool is_constant) {
      if (!value) return;
      expect(!is_visible_[value->id()], *value, "is defined twice");
      expect(model_.find_value(value->name()) == value, *value, "has lost its name");
      expect(&value->graph() == &graph && value->producer() == producer &&
                 (value->constant() != nullptr) == is_constant,
             *value, "is not where it says it is");
      is_visible_[value->id()] = true;
      defined.push_back(value);
    };
    for (const Value* value : graph.inputs()) define(value, nullptr, false);
    for (const Value* value : graph.constants()) define(value, nullptr, true);
    for (const Node* node : graph.nodes()) {
      read_inputs(*node);
      for (const Node::Subgraph& subgraph : node->subgraphs()) check(*subgraph.graph);
      for (const Value* value : node->outputs()) define(value, node, false);
    }
    read_inputs(graph.sink());
    for (const Value* value : defined) {
      expect(reads_[value->id()] == value->uses().size(), *value, "is read outside the graph");
      is_visible_[value->id()] = false;
    }
  }

 private:
  void read_inputs(const Node& node) {
    for (const Value* value : node.inputs()) {
      if (!value) continue;
      expect(is_visible_[value->id()], *value, "is read where it is not defined");
      ++reads_[value->id()];
    }
  }

  void expect(bool holds, const Value& value, std::string_view fault) const {
    if (holds) return;
    fail<std::logic_error>(stage_, " broke the graph: ", quote(value.name()), ' ', fault);
  }

  const Model& model_;
  std::string_view stage_;
  std::vector<bool> is_visible_;
  std::vector<size_t> reads_;
};

}  // namespace

void check_consistency(const Model& model, std::string_view stage) {
  Checker(model, stage).check(model.graph());
}

}  // namespace onnxquant
