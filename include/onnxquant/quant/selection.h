// Internal header: not installed, and free to change.
#pragma once

#include <string_view>
#include <vector>

#include "onnxquant/ir/model.h"
#include "onnxquant/quant/options.h"

namespace onnxquant {

/// The nodes that a name, a glob, op:Type or a module path selects, at any depth.
std::vector<const Node*> select_nodes(const Model& model, std::string_view pattern);

/// What the options say about each node.
class NodeSettings {
 public:
  /// Throws Error if a pattern selects nothing.
  NodeSettings(const Model& model, const QuantOptions& options);

  /// All overrides that select the node, merged.
  const NodeOverride& of(const Node& node) const { return overrides_[override_of_[node.id()]]; }
  /// By an exclude, or by an override.
  bool is_excluded(const Node& node) const;
  /// True for every node if there are no includes.
  bool is_included(const Node& node) const { return included_[node.id()]; }

 private:
  std::vector<NodeOverride> overrides_;
  std::vector<size_t> override_of_;
  std::vector<bool> excluded_;
  std::vector<bool> included_;
};

}  // namespace onnxquant
