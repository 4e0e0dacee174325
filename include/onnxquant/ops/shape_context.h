// Internal header: not installed, and free to change.
#pragma once

#include <optional>
#include <vector>

#include "onnxquant/ir/graph.h"

namespace onnxquant {

/// Inference follows the elements of integer tensors up to this size.
constexpr int64_t kMostContents = 64;

/// What shape inference does for a shape rule.
class ShapeHost {
 public:
  virtual ~ShapeHost() = default;
  /// Infers one of the node's subgraphs from its inputs' types, and returns its outputs' types.
  virtual std::vector<Type> infer_subgraph(Graph& graph, const std::vector<Type>& inputs) = 0;
  virtual Dim new_symbol(const Node& node, DimSymbol::Source source, int64_t lower_bound,
                         int64_t upper_bound) = 0;
  /// Stands for the broadcast of two sizes, either of which may be 1.
  virtual Dim broadcast_symbol(const Node& node, const Dim& a, const Dim& b);
};

/// One call of a shape rule. An output that the rule does not set is unknown. Set the element type
/// even where the shape cannot be told.
class ShapeContext {
 public:
  ShapeContext(const Node& node, ShapeHost& host);

  const Node& node() const { return node_; }
  const Attributes& attributes() const { return node_.attributes; }
  int opset() const { return node_.opset(); }

  size_t input_count() const { return node_.inputs().size(); }
  bool has_input(size_t index) const { return node_.input(index) != nullptr; }
  /// An omitted input's type is unknown.
  const Type& input(size_t index) const;
  /// Null if the rank is unknown.
  const Dims* shape(size_t index) const;
  const Tensor* constant(size_t index) const { return node_.constant_input(index); }
  /// The elements of a small integer or bool input, constant or symbolic.
  std::optional<Dims> contents(size_t index) const;
  /// The same, if they are all constant.
  std::optional<std::vector<int64_t>> constant_ints(size_t index) const;

  size_t output_count() const { return outputs_.size(); }
  /// An output that the node does not have is dropped.
  void set_output(size_t index, Type type);
  void set_output(size_t index, DataType element, std::optional<Dims> shape);

  /// A size that depends on the values of the node's inputs.
  Dim data_dependent_dim(const Dim& upper_bound = kNoUpperBound);
  /// A size that follows from the inputs' shapes in a way that the rule cannot express.
  Dim unknown_dim();
  Dims unknown_dims(size_t rank);
  /// NumPy's rule. Empty if either rank is unknown.
  std::optional<Dims> broadcast(const std::optional<Dims>& a, const std::optional<Dims>& b);

  ShapeHost& host() { return host_; }
  std::vector<Type>& outputs() { return outputs_; }

 private:
  const Node& node_;
  ShapeHost& host_;
  std::vector<Type> outputs_;
};

/// The elements of a small integer or bool tensor.
std::optional<Dims> constant_contents(const Tensor& tensor);

/// Output 0 has the element type and shape of input 0.
void infer_like_input(ShapeContext& context);

}  // namespace onnxquant
