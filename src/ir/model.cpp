#include "onnxquant/ir/model.h"

#include <unordered_map>

#include "onnxquant/support/text.h"

namespace onnxquant {

struct Model::Names {
  std::unordered_map<std::string, ValueId> owners;
  /// The last suffix given to each repeated name, so that n repeats take linear time.
  std::unordered_map<std::string, int> suffixes;
};

Model::Model()
    : names_(std::make_unique<Names>()), graph_(std::make_unique<Graph>(*this, nullptr)) {}

Model::~Model() = default;

int Model::opset(std::string_view domain) const {
  const auto found = opsets.find(domain);
  return found == opsets.end() ? 0 : found->second;
}

Value* Model::find_value(std::string_view name) const {
  const auto found = names_->owners.find(std::string(name));
  return found == names_->owners.end() ? nullptr : values_[found->second].get();
}

Node& Model::new_node(Graph& graph) {
  Node& node = *nodes_.emplace_back(std::make_unique<Node>());
  node.id_ = node_id_limit() - 1;
  node.graph_ = &graph;
  return node;
}

Value& Model::new_value(Graph& graph, std::string_view name) {
  Value& value = *values_.emplace_back(std::make_unique<Value>());
  value.id_ = value_id_limit() - 1;
  value.graph_ = &graph;
  give_name(value, name);
  return value;
}

void Model::give_name(Value& value, std::string_view name) {
  const std::string base(name.empty() ? "value" : name);
  names_->owners.erase(value.name_);
  value.name_ = base;
  while (!names_->owners.try_emplace(value.name_, value.id_).second) {
    value.name_ = cat(base, '_', ++names_->suffixes[base]);
  }
}

void Model::release_value(Value& value) {
  names_->owners.erase(value.name_);
  value.constant_ = {};
}

void Model::swap_names(Value& a, Value& b) {
  std::swap(a.name_, b.name_);
  names_->owners[a.name_] = a.id_;
  names_->owners[b.name_] = b.id_;
}

std::unique_ptr<Model> Model::clone() const {
  auto copy = std::make_unique<Model>();
  copy->opsets = opsets;
  copy->ir_version = ir_version;
  copy->opaque = opaque;
  copy->source_files = source_files;
  *copy->names_ = *names_;
  // Removed nodes and values get empty places, which keeps the ids.
  while (copy->node_id_limit() < node_id_limit()) copy->new_node(copy->graph());
  for (const auto& original : values_) {
    Value& value = *copy->values_.emplace_back(std::make_unique<Value>(*original));
    value.graph_ = &copy->graph();
    value.producer_ = original->producer_ ? &copy->node(original->producer_->id()) : nullptr;
    for (Use& use : value.uses_) use.node = &copy->node(use.node->id());
  }
  copy->copy_graph(graph(), copy->graph());
  return copy;
}

void Model::copy_graph(const Graph& from, Graph& to) {
  const auto twins = [&](const std::vector<Value*>& originals) {
    std::vector<Value*> found;
    found.reserve(originals.size());
    for (const Value* original : originals) {
      found.push_back(original ? &value(original->id()) : nullptr);
    }
    return found;
  };
  const auto owned_twins = [&](const std::vector<Value*>& originals) {
    std::vector<Value*> found = twins(originals);
    for (Value* twin : found) {
      if (twin) twin->graph_ = &to;
    }
    return found;
  };
  const auto copy_node = [&](const Node& original) {
    Node* twin = &node(original.id());
    twin->graph_ = &to;
    twin->op_type = original.op_type;
    twin->domain = original.domain;
    twin->name = original.name;
    twin->attributes = original.attributes;
    twin->metadata = original.metadata;
    twin->opaque = original.opaque;
    twin->inputs_ = twins(original.inputs_);
    twin->use_positions_ = original.use_positions_;
    twin->outputs_ = owned_twins(original.outputs_);
    for (const Node::Subgraph& subgraph : original.subgraphs_) {
      const size_t node_count = nodes_.size();
      Graph& body = twin->add_subgraph(subgraph.attribute);
      nodes_.resize(node_count);  // its sink already has a place
      copy_graph(*subgraph.graph, body);
    }
    return twin;
  };

  to.name = from.name;
  to.output_slots = from.output_slots;
  to.opaque = from.opaque;
  to.inputs_ = owned_twins(from.inputs_);
  to.constants_ = owned_twins(from.constants_);
  for (const Node* original : from.nodes_) {
    Node* twin = copy_node(*original);
    twin->position_ = to.nodes_.insert(to.nodes_.end(), twin);
    twin->is_listed_ = true;
  }
  to.sink_ = copy_node(*from.sink_);
}

}  // namespace onnxquant
