#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "onnxquant/ir/model.h"

namespace onnxquant {

/// The names under which a model is saved. Users feed and read the main graph by name, and an
/// operator that we do not know may do the same with its subgraphs, as BeamSearch does. So those
/// graphs keep the input and output names of the file, and other values give way.
class WrittenNames {
 public:
  using Aliases = std::vector<std::pair<const Value*, std::string>>;

  explicit WrittenNames(const Model& model);

  /// Where it is defined. Empty for null.
  const std::string& of(const Value* value) const;
  /// Where a node of `reader` reads it.
  const std::string& of(const Value* value, const Graph& reader) const;
  const std::string& of(const Node& node) const;
  /// An output whose name is not its value's needs an Identity.
  const std::vector<std::string>& of_outputs(const Graph& graph) const {
    return outputs_.at(&graph);
  }
  /// The outer values that the node's subgraphs read, but hide behind a name of their own. Each
  /// needs an Identity before the node.
  const Aliases& aliases_for(const Node& node) const;

 private:
  /// Hands out names that differ from each other and from the taken ones.
  struct Pool {
    std::string fresh(const std::string& base);

    std::unordered_set<std::string> taken;
    std::unordered_map<std::string, int> suffixes;
  };

  void name_nodes(const Model& model);
  void keep_interface(const Graph& graph);
  void alias_hidden_values(const Graph& graph);
  void name_outputs(const Graph& graph);

  Pool pool_;
  std::unordered_map<const Value*, std::string> values_;
  std::unordered_map<const Node*, std::string> nodes_;
  std::unordered_map<const Graph*, std::vector<std::string>> outputs_;
  std::unordered_map<const Node*, Aliases> aliases_;
};

}  // namespace onnxquant
