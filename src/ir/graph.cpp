#include "onnxquant/ir/graph.h"

#include <algorithm>
#include <stdexcept>
#include <unordered_map>

#include "onnxquant/ir/model.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

bool is_read(const Node& node) {
  return std::ranges::any_of(node.outputs(),
                             [](const Value* value) { return value && !value->uses().empty(); });
}

std::vector<Node*> producers_in_same_graph(const Node& node) {
  std::vector<Value*> read = node.captured_values();
  read.insert(read.begin(), node.inputs().begin(), node.inputs().end());
  std::vector<Node*> producers;
  for (const Value* value : read) {
    if (value && value->producer() && &value->graph() == &node.graph()) {
      producers.push_back(value->producer());
    }
  }
  return producers;
}

}  // namespace

Graph::Graph(Model& model, Node* parent)
    : model_(&model), parent_(parent), sink_(&model.new_node(*this)) {
  sink_->domain = "onnxquant";
  sink_->op_type = "Output";
}

bool Graph::contains(const Node& node) const { return node.graph_ == this && node.is_listed_; }

Value& Graph::add_input(std::string_view name) {
  return *inputs_.emplace_back(&model_->new_value(*this, name));
}

Value& Graph::add_constant(std::string_view name, Tensor tensor) {
  Value& value = *constants_.emplace_back(&model_->new_value(*this, name));
  value.set_constant(std::move(tensor));
  return value;
}

void Graph::add_output(Value& value, OutputSlot slot) {
  sink_->set_input(outputs().size(), &value);
  output_slots.push_back(std::move(slot));
}

std::list<Node*>::iterator Graph::position_before(Node* before) {
  if (!before || before == sink_) return nodes_.end();
  if (!contains(*before)) throw std::logic_error("inserting before a node of another graph");
  return before->position_;
}

Node& Graph::add_node(std::string_view op_type, const std::vector<Value*>& inputs, Node* before) {
  Node& node = model_->new_node(*this);
  node.op_type = op_type;
  node.set_inputs(inputs);
  node.position_ = nodes_.insert(position_before(before), &node);
  node.is_listed_ = true;
  return node;
}

Value& Graph::add_op(std::string_view op_type, const std::vector<Value*>& inputs,
                     std::string_view output_name, Node* before, Attributes attributes) {
  Node& node = add_node(op_type, inputs, before);
  node.attributes = std::move(attributes);
  return node.add_output(output_name);
}

Node* Graph::after(const Node& node) const {
  const auto next = std::next(node.position_);
  return next == nodes_.end() ? sink_ : *next;
}

void Graph::move_node(Node& node, Node* before) {
  nodes_.splice(position_before(before), node.graph_->nodes_, node.position_);
  node.graph_ = this;
  for (Value* value : node.outputs_) {
    if (value) value->graph_ = this;
  }
}

void Graph::adopt_constants(Graph& other) {
  for (Value* value : std::exchange(other.constants_, {})) {
    value->graph_ = this;
    constants_.push_back(value);
  }
}

void Graph::remove_node(Node& node) {
  if (!contains(node) || is_read(node)) throw std::logic_error("cannot remove " + node.describe());
  for (const Node::Subgraph& subgraph : node.subgraphs_) {
    Graph& body = *subgraph.graph;
    body.sink_->set_inputs({});
    for (Node* inner : body.nodes_) inner->set_inputs({});
    body.remove_unused();
    for (Value* input : body.inputs_) model_->release_value(*input);
  }
  node.set_inputs({});
  node.attributes = {};
  for (Value* value : node.outputs_) {
    if (value) model_->release_value(*value);
  }
  nodes_.erase(node.position_);
  node.is_listed_ = false;
}

void Graph::remove_unused() {
  const std::vector<Node*> nodes = node_snapshot();
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (is_read(**node)) {
      for (const Node::Subgraph& subgraph : (*node)->subgraphs_) subgraph.graph->remove_unused();
    } else {
      remove_node(**node);
    }
  }
  std::erase_if(constants_, [&](Value* value) {
    if (!value->uses().empty()) return false;
    model_->release_value(*value);
    return true;
  });
}

void Graph::sort_nodes() {
  struct Visit {
    Node* node;
    std::vector<Node*> producers;
    size_t next = 0;
  };
  // Depth first with a stack of our own: a chain may be 100,000 nodes long.
  std::unordered_map<const Node*, bool> is_placed;
  std::vector<Visit> path;
  const auto enter = [&](Node* node) {
    const auto [state, is_new] = is_placed.try_emplace(node, false);
    if (is_new) {
      path.push_back({node, producers_in_same_graph(*node)});
    } else if (!state->second) {
      fail("the graph has a cycle through ", node->describe());
    }
  };
  for (Node* root : node_snapshot()) {
    for (enter(root); !path.empty();) {
      Visit& visit = path.back();
      if (visit.next < visit.producers.size()) {
        enter(visit.producers[visit.next++]);
        continue;
      }
      nodes_.splice(nodes_.end(), nodes_, visit.node->position_);
      is_placed[visit.node] = true;
      path.pop_back();
    }
    for (const Node::Subgraph& subgraph : root->subgraphs_) subgraph.graph->sort_nodes();
  }
}

void Graph::for_each_node(FunctionRef<void(Node&)> visit) const {
  for (Node* node : nodes_) {
    visit(*node);
    for (const Node::Subgraph& subgraph : node->subgraphs_) subgraph.graph->for_each_node(visit);
  }
}

void Graph::for_each_graph(FunctionRef<void(Graph&)> visit) {
  visit(*this);
  for (Node* node : nodes_) {
    for (const Node::Subgraph& subgraph : node->subgraphs_) subgraph.graph->for_each_graph(visit);
  }
}

}  // namespace onnxquant
