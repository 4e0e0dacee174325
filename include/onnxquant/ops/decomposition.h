// Internal header: not installed, and free to change.
#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "onnxquant/ir/model.h"
#include "onnxquant/ops/shape_context.h"

namespace onnxquant {

/// Writes, in front of a node, standard nodes that compute the same.
class NodeBuilder {
 public:
  explicit NodeBuilder(Node& node) : node_(node), results_(node.outputs().size()) {}

  const Node& node() const { return node_; }
  const Attributes& attributes() const { return node_.attributes; }
  /// Throws if it is omitted.
  Value* input(size_t index) const;
  Value* optional_input(size_t index) const { return node_.input(index); }
  /// These throw UnsupportedError if it is not known.
  int64_t input_rank(size_t index) const;
  int64_t input_dim(size_t index, int64_t axis) const;

  Value* op(std::string_view op_type, const std::vector<Value*>& inputs,
            Attributes attributes = {});
  /// The same for the node that does the work, which inherits the name that the user knows.
  Value* main_op(std::string_view op_type, const std::vector<Value*>& inputs,
                 Attributes attributes = {});
  /// An Add, unless `addend` is null.
  Value* add(Value* value, Value* addend) { return addend ? op("Add", {value, addend}) : value; }
  Value* cast(Value* value, DataType type);
  Value* slice(Value* value, int64_t axis, int64_t begin, int64_t end);
  Value* unsqueeze(Value* value, const std::vector<int64_t>& axes);
  /// The length of an axis, as a scalar.
  Value* length(Value* value, int64_t axis);
  /// [begin, end) for two int64 scalars.
  Value* range(Value* begin, Value* end) { return op("Range", {begin, end, integer(1)}); }

  Value* constant(Tensor tensor);
  Value* integer(int64_t value) { return constant(Tensor::scalar(value)); }
  Value* integers(const std::vector<int64_t>& values) { return constant(Tensor::vector(values)); }
  /// A scalar of the type of input 0.
  Value* number(float value);

  bool wants_output(size_t index) const { return node_.output(index) != nullptr; }
  /// Takes a value that op() made. An output that the node does not have is dropped.
  void set_output(size_t index, Value* value);
  const std::vector<Value*>& results() const { return results_; }

 private:
  Node& node_;
  std::vector<Value*> results_;
};

/// A non-standard operator, defined by the standard nodes that it stands for. That one definition
/// gives it a shape rule and a kernel, and lets a pass split it.
struct Decomposition {
  std::string_view domain;
  std::string_view op_type;
  /// Throws UnsupportedError on a form that it does not cover.
  void (*build)(NodeBuilder&) = nullptr;
  /// The nodes that it builds are valid in this opset and in later ones.
  int opset = kOldestOpset;
  /// Whether it hides float weights, which splitting lays open to quantization.
  bool has_weights = false;
  /// For one whose shapes are lost among its nodes.
  void (*infer)(ShapeContext&) = nullptr;
};

/// Registers them as operators, as an OperatorFamily does.
struct DecomposedFamily {
  DecomposedFamily(std::initializer_list<Decomposition> decompositions);
};

/// Null if there is none.
const Decomposition* find_decomposition(std::string_view domain, std::string_view op_type);

/// Replaces the node, whose inputs' types should be inferred. If this throws, the node stays, and
/// some unused nodes with it.
void decompose(Node& node, const Decomposition& decomposition);

}  // namespace onnxquant
