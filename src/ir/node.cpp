#include <algorithm>
#include <unordered_set>

#include "onnxquant/ir/model.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

bool is_inside(const Graph& graph, const Node& holder) {
  for (const Node* parent = graph.parent(); parent; parent = parent->graph().parent()) {
    if (parent == &holder) return true;
  }
  return false;
}

}  // namespace

Node::Node() = default;

Node::~Node() = default;

bool Node::is_sink() const { return this == &graph_->sink(); }

int Node::opset() const { return graph_->model().opset(domain); }

std::string Node::qualified_type() const {
  return domain.empty() ? op_type : cat(domain, "::", op_type);
}

const std::string& Node::label() const {
  return name.empty() && output() ? output()->name() : name;
}

std::string Node::describe() const {
  std::string type = qualified_type();
  if (!name.empty()) return cat(type, ' ', quote(name));
  const auto made = std::ranges::find_if(outputs_, [](const Value* value) { return value; });
  return made == outputs_.end() ? type : cat("the ", type, " that makes ", quote((*made)->name()));
}

const Tensor* Node::constant_input(size_t index) const {
  return input(index) ? input(index)->constant() : nullptr;
}

void Node::set_input(size_t index, Value* value) {
  if (index >= inputs_.size()) {
    inputs_.resize(index + 1);
    use_positions_.resize(index + 1);
  }
  if (Value* old = inputs_[index]) {
    const Use moved = old->uses_.back();
    old->uses_[use_positions_[index]] = moved;
    moved.node->use_positions_[moved.index] = use_positions_[index];
    old->uses_.pop_back();
  }
  inputs_[index] = value;
  if (value) {
    use_positions_[index] = value->uses_.size();
    value->uses_.push_back({this, static_cast<int>(index)});
  }
}

void Node::set_inputs(const std::vector<Value*>& values) {
  for (size_t i = 0; i < std::max(values.size(), inputs_.size()); ++i) {
    set_input(i, i < values.size() ? values[i] : nullptr);
  }
  inputs_.resize(values.size());
  use_positions_.resize(values.size());
}

Value& Node::add_output(std::string_view name) {
  Value& value = graph_->model().new_value(*graph_, name);
  value.producer_ = this;
  outputs_.push_back(&value);
  return value;
}

Graph& Node::subgraph(std::string_view attribute) const {
  const auto found = std::ranges::find(subgraphs_, attribute, &Subgraph::attribute);
  if (found == subgraphs_.end()) fail("the subgraph ", quote(attribute), " is missing");
  return *found->graph;
}

Graph& Node::add_subgraph(std::string_view attribute) {
  subgraphs_.push_back({std::string(attribute), std::make_unique<Graph>(graph_->model(), this)});
  return *subgraphs_.back().graph;
}

std::vector<Value*> Node::captured_values() const {
  std::vector<Value*> captured;
  std::unordered_set<const Value*> seen;
  const auto collect = [&](const Node& reader) {
    for (Value* value : reader.inputs()) {
      if (value && !is_inside(value->graph(), *this) && seen.insert(value).second) {
        captured.push_back(value);
      }
    }
  };
  for (const Subgraph& subgraph : subgraphs_) {
    subgraph.graph->for_each_graph([&](const Graph& body) {
      for (const Node* reader : body.nodes()) collect(*reader);
      collect(body.sink());
    });
  }
  return captured;
}

}  // namespace onnxquant
