// Internal header: not installed, and free to change.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "onnxquant/ir/graph.h"

namespace onnxquant {

/// Loading raises older models to this opset, the first with per-channel Q/DQ, so no other layer
/// meets the older forms of operators.
constexpr int kOldestOpset = 13;

/// A main graph, and the storage of every node and value in it.
class Model {
 public:
  Model();
  ~Model();
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  Graph& graph() const { return *graph_; }
  /// Keeps ids and names, and shares the tensors' bytes.
  std::unique_ptr<Model> clone() const;

  /// 0 if the domain is not imported.
  int opset(std::string_view domain = "") const;

  /// Every id is below these, so a vector can serve as a map.
  NodeId node_id_limit() const { return static_cast<NodeId>(nodes_.size()); }
  ValueId value_id_limit() const { return static_cast<ValueId>(values_.size()); }
  Node& node(NodeId id) const { return *nodes_[id]; }
  Value& value(ValueId id) const { return *values_[id]; }
  /// Null if no value in any graph has that name.
  Value* find_value(std::string_view name) const;

  std::map<std::string, int, std::less<>> opsets{{"", kOldestOpset}};
  int64_t ir_version = 7;
  /// Fields of the file's record that we do not read.
  std::string opaque;
  /// The files that it was loaded from: the model's, then its external data.
  std::vector<std::string> source_files;

 private:
  friend class Graph;
  friend class Node;
  friend class Value;
  struct Names;

  Node& new_node(Graph& graph);
  Value& new_value(Graph& graph, std::string_view name);
  void give_name(Value& value, std::string_view name);
  void release_value(Value& value);
  void swap_names(Value& a, Value& b);
  void copy_graph(const Graph& from, Graph& to);

  std::vector<std::unique_ptr<Node>> nodes_;
  std::vector<std::unique_ptr<Value>> values_;
  std::unique_ptr<Names> names_;
  std::unique_ptr<Graph> graph_;
};

}  // namespace onnxquant
