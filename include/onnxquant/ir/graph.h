// Internal header: not installed, and free to change.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "onnxquant/ir/attributes.h"
#include "onnxquant/ir/type.h"
#include "onnxquant/support/function_ref.h"

namespace onnxquant {

class Graph;
class Model;
class Node;

/// Ids are small, never reused within a model, and the same in its clones.
using NodeId = int32_t;
using ValueId = int32_t;
using Metadata = std::vector<std::pair<std::string, std::string>>;

struct Use {
  Node* node;
  int index;
};

/// A graph's input, a constant, or a node's output.
class Value {
 public:
  ValueId id() const { return id_; }
  /// Unique in the whole model, subgraphs included.
  const std::string& name() const { return name_; }
  Graph& graph() const { return *graph_; }
  /// Null for an input and a constant.
  Node* producer() const { return producer_; }
  /// Null unless the value is a constant.
  const Tensor* constant() const { return constant_.is_defined() ? &constant_ : nullptr; }
  bool is_input() const { return !producer_ && !constant(); }

  /// In any graph, in no set order. Being a graph's output is a use, by that graph's sink.
  const std::vector<Use>& uses() const { return uses_; }
  /// The node of the only use, or null. It may be a sink.
  Node* only_user() const { return uses_.size() == 1 ? uses_[0].node : nullptr; }
  bool is_graph_output() const;

  /// Changes every use, graph outputs too.
  void replace_uses_with(Value& other);
  /// The same for a value that computes the same thing: it also takes this one's name, under which
  /// users and stored statistics know the tensor, and its types.
  void hand_over_to(Value& successor);
  /// Takes that name, with a suffix if it is in use, and frees the old one.
  void rename(std::string_view name);
  /// Replaces a constant's tensor, for all its uses.
  void set_constant(Tensor tensor);

  /// Set by shape inference; a constant has its element type and shape from the start.
  Type type;
  DeclaredType declared;
  /// On a model input: the initializer that stands in when it is not fed.
  Tensor default_value;

 private:
  friend class Graph;
  friend class Model;
  friend class Node;

  ValueId id_ = 0;
  std::string name_;
  Graph* graph_ = nullptr;
  Node* producer_ = nullptr;
  Tensor constant_;
  std::vector<Use> uses_;
};

class Node {
 public:
  struct Subgraph {
    std::string attribute;
    std::unique_ptr<Graph> graph;
  };

  Node();
  ~Node();

  NodeId id() const { return id_; }
  Graph& graph() const { return *graph_; }
  /// Whether it is this operator of the default domain.
  bool is(std::string_view type) const { return domain.empty() && op_type == type; }
  /// Whether it is the stand-in that reads a graph's outputs, and no real node.
  bool is_sink() const;
  /// The model's opset version for this node's domain.
  int opset() const;
  /// "Conv", or "com.microsoft::Gelu".
  std::string qualified_type() const;
  /// What reports and patterns know it by: its name, or else that of its output.
  const std::string& label() const;
  /// For messages: "Conv 'stem'", or "the Conv that makes 'y'" if it has no name.
  std::string describe() const;

  /// An omitted optional input or output is null, and so is one past the end.
  const std::vector<Value*>& inputs() const { return inputs_; }
  const std::vector<Value*>& outputs() const { return outputs_; }
  Value* input(size_t index) const { return index < inputs_.size() ? inputs_[index] : nullptr; }
  Value* output(size_t index = 0) const {
    return index < outputs_.size() ? outputs_[index] : nullptr;
  }
  /// Null unless that input is there and is a constant.
  const Tensor* constant_input(size_t index) const;

  /// Grows the list if need be.
  void set_input(size_t index, Value* value);
  void set_inputs(const std::vector<Value*>& values);
  /// Appends an output, named `name` if that is free and otherwise with a suffix.
  Value& add_output(std::string_view name);
  void add_omitted_output() { outputs_.push_back(nullptr); }

  const std::vector<Subgraph>& subgraphs() const { return subgraphs_; }
  /// Throws if there is none.
  Graph& subgraph(std::string_view attribute) const;
  Graph& add_subgraph(std::string_view attribute);
  /// The values of enclosing graphs that its subgraphs read, at any depth, each once.
  std::vector<Value*> captured_values() const;

  std::string op_type;
  /// Empty for ai.onnx.
  std::string domain;
  /// The user's label: possibly empty or repeated until the model is saved.
  std::string name;
  Attributes attributes;
  Metadata metadata;
  /// Fields of the file's record that we do not read.
  std::string opaque;

 private:
  friend class Graph;
  friend class Model;

  NodeId id_ = 0;
  Graph* graph_ = nullptr;
  std::vector<Value*> inputs_;
  /// Where each input lists this node among its uses, so that removing a use takes constant time.
  std::vector<size_t> use_positions_;
  std::vector<Value*> outputs_;
  std::vector<Subgraph> subgraphs_;
  bool is_listed_ = false;
  std::list<Node*>::iterator position_;
};

/// The name and type belong to the graph's interface, whichever value is returned there.
struct OutputSlot {
  std::string name;
  DeclaredType declared;
};

/// Nodes in execution order. Its model owns the nodes and values; a pointer to one stays valid as
/// long as the model, even after its removal.
class Graph {
 public:
  Graph(Model& model, Node* parent);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  Model& model() const { return *model_; }
  /// The If, Loop or Scan that holds it; null for the main graph.
  Node* parent() const { return parent_; }

  const std::vector<Value*>& inputs() const { return inputs_; }
  const std::vector<Value*>& outputs() const { return sink_->inputs(); }
  const std::vector<Value*>& constants() const { return constants_; }
  const std::list<Node*>& nodes() const { return nodes_; }
  /// A copy to loop over while editing; skip nodes that are no longer contained.
  std::vector<Node*> node_snapshot() const { return {nodes_.begin(), nodes_.end()}; }
  bool contains(const Node& node) const;
  Node& sink() const { return *sink_; }

  Value& add_input(std::string_view name);
  Value& add_constant(std::string_view name, Tensor tensor);
  void add_output(Value& value, OutputSlot slot);

  /// Inserts a node without outputs before `before`, or at the end if that is null or the sink.
  Node& add_node(std::string_view op_type, const std::vector<Value*>& inputs,
                 Node* before = nullptr);
  /// The common case: a node with one output, which is returned.
  Value& add_op(std::string_view op_type, const std::vector<Value*>& inputs,
                std::string_view output_name, Node* before = nullptr, Attributes attributes = {});
  /// The node after `node`, or the sink: insert before this to insert after `node`.
  Node* after(const Node& node) const;
  /// Moves a node here from wherever it is in the model.
  void move_node(Node& node, Node* before);
  /// Moves the constants of another graph here.
  void adopt_constants(Graph& other);
  /// Its outputs must have no uses.
  void remove_node(Node& node);
  /// Removes the nodes and constants that no output depends on, in subgraphs too.
  void remove_unused();
  /// Restores execution order, in subgraphs too, moving as little as it can. Throws on a cycle.
  void sort_nodes();

  /// Every node at any depth, each before its subgraphs' nodes. Do not edit meanwhile.
  void for_each_node(FunctionRef<void(Node&)> visit) const;
  /// This graph and then every subgraph, at any depth. `visit` may edit the graph it is given.
  void for_each_graph(FunctionRef<void(Graph&)> visit);

  std::string name;
  /// One for each of outputs().
  std::vector<OutputSlot> output_slots;
  /// Fields of the file's record that we do not read.
  std::string opaque;

 private:
  friend class Model;

  std::list<Node*>::iterator position_before(Node* before);

  Model* model_;
  Node* parent_;
  Node* sink_;
  std::vector<Value*> inputs_;
  std::vector<Value*> constants_;
  std::list<Node*> nodes_;
};

}  // namespace onnxquant
