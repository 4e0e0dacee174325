#include "written_names.h"

#include <algorithm>

#include "onnxquant/support/text.h"
#include "schemas.h"
#include "value_info.h"

namespace onnxquant {
namespace {

bool has_named_interface(const Graph& graph) {
  return !graph.parent() || !is_standard(*graph.parent());
}

bool is_within(const Graph& inner, const Graph& outer) {
  return &inner == &outer || (inner.parent() && is_within(inner.parent()->graph(), outer));
}

}  // namespace

std::string WrittenNames::Pool::fresh(const std::string& base) {
  for (int& suffix = suffixes[base];;) {
    if (std::string name = cat(base, '_', ++suffix); taken.insert(name).second) return name;
  }
}

WrittenNames::WrittenNames(const Model& model) {
  for (ValueId id = 0; id < model.value_id_limit(); ++id)
    pool_.taken.insert(model.value(id).name());
  std::vector<const Graph*> named;
  model.graph().for_each_graph([&](const Graph& graph) {
    if (!has_named_interface(graph)) return;
    named.push_back(&graph);
    for (const Value* input : graph.inputs()) pool_.taken.insert(name_in_file(input->declared));
    for (const OutputSlot& slot : graph.output_slots) pool_.taken.insert(slot.name);
  });
  for (const Graph* graph : named) keep_interface(*graph);
  for (const Graph* graph : named) alias_hidden_values(*graph);
  model.graph().for_each_graph([&](const Graph& graph) { name_outputs(graph); });
  name_nodes(model);
}

const std::string& WrittenNames::of(const Value* value) const {
  static const std::string kOmitted;
  if (!value) return kOmitted;
  const auto found = values_.find(value);
  return found == values_.end() ? value->name() : found->second;
}

const std::string& WrittenNames::of(const Value* value, const Graph& reader) const {
  if (!value || &value->graph() == &reader || !reader.parent()) return of(value);
  const Aliases& aliases = aliases_for(*reader.parent());
  const auto found = std::ranges::find(aliases, value, &Aliases::value_type::first);
  return found == aliases.end() ? of(value, reader.parent()->graph()) : found->second;
}

const std::string& WrittenNames::of(const Node& node) const {
  const auto found = nodes_.find(&node);
  return found == nodes_.end() ? node.name : found->second;
}

const WrittenNames::Aliases& WrittenNames::aliases_for(const Node& node) const {
  static const Aliases kNone;
  const auto found = aliases_.find(&node);
  return found == aliases_.end() ? kNone : found->second;
}

/// ONNX Runtime refuses a repeated name, and 1.18 to 1.21 make some from nodes that have none.
void WrittenNames::name_nodes(const Model& model) {
  Pool pool;
  std::vector<const Node*> nameless;
  model.graph().for_each_node([&](const Node& node) {
    if (node.name.empty() || !pool.taken.insert(node.name).second) nameless.push_back(&node);
  });
  for (const Node* node : nameless) {
    const std::string& label = node->name.empty() ? of(node->output()) : node->name;
    nodes_[node] = !label.empty() && pool.taken.insert(label).second ? label : pool.fresh(label);
  }
}

void WrittenNames::keep_interface(const Graph& graph) {
  std::unordered_set<const Value*> named;
  std::unordered_set<std::string> given;
  // `value` is null for an output that returns what already has a name.
  const auto give = [&](const std::string& name, const Value* value) {
    if (!given.insert(name).second) return;
    const Value* namesake = graph.model().find_value(name);
    if (namesake && namesake != value && !named.contains(namesake) &&
        is_within(namesake->graph(), graph)) {
      values_[namesake] = pool_.fresh(name);
    }
    if (value && named.insert(value).second) values_[value] = name;
  };
  for (const Value* input : graph.inputs()) {
    const std::string stated = graph.parent() ? name_in_file(input->declared) : "";
    give(stated.empty() ? input->name() : stated, input);
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const Value* value = graph.outputs()[i];
    const bool is_own = &value->graph() == &graph && (value->producer() || !graph.parent());
    give(graph.output_slots[i].name, is_own ? value : nullptr);
  }
}

void WrittenNames::alias_hidden_values(const Graph& graph) {
  if (!graph.parent()) return;
  std::unordered_set<std::string_view> hiding;
  for (const Value* input : graph.inputs()) hiding.insert(of(input));
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    // An output may also just name an outer value.
    const std::string& name = graph.output_slots[i].name;
    const Value* value = graph.outputs()[i];
    if (&value->graph() == &graph || of(value) != name) hiding.insert(name);
  }
  for (const Value* value : graph.parent()->captured_values()) {
    if (hiding.contains(of(value, graph))) {
      aliases_[graph.parent()].emplace_back(value, pool_.fresh(value->name()));
    }
  }
}

/// Runtimes want each output of a subgraph to come from a node of its own. Opset 13 has no Identity
/// for sequences, though.
void WrittenNames::name_outputs(const Graph& graph) {
  std::vector<std::string>& names = outputs_[&graph];
  const bool is_named = has_named_interface(graph);
  std::unordered_set<const Value*> returned;
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const Value& value = *graph.outputs()[i];
    const bool is_own = &value.graph() == &graph && returned.insert(&value).second;
    const bool is_sequence = value.type.is_sequence || value.declared.is_sequence;
    if (is_named) {
      names.push_back(graph.output_slots[i].name);
    } else {
      names.push_back(is_own && (value.producer() || is_sequence) ? of(&value)
                                                                  : pool_.fresh(value.name()));
    }
  }
}

}  // namespace onnxquant
