#pragma once

#include <set>

#include "onnxquant/ops/shape_context.h"

/// Types of values that may be one of several tensors: an If's outputs, a loop's state, a
/// sequence's elements. A symbol stands for one size, so it must not be shared among them.
namespace onnxquant {

/// A new symbol that is only known to lie within the bounds of a or b.
Dim either_dim(ShapeContext& context, const Dim& a, const Dim& b);
/// What holds for a value that is of type a or of type b.
Type either_type(ShapeContext& context, const Type& a, const Type& b);

/// The type of any one tensor of a sequence input, with new symbols where its tensors may differ.
Type element_type(ShapeContext& context, size_t input);
bool is_empty_sequence(const Value* value);

/// Takes the types of a node's subgraphs out into the node's own graph.
class SubgraphBoundary {
 public:
  explicit SubgraphBoundary(ShapeContext& context);

  /// Replaces what mentions a symbol made inside, which means nothing once that run has ended.
  Type exported(Type type) const;

 private:
  bool is_outer(const Dim& dim) const;

  ShapeContext& context_;
  std::set<const DimSymbol*> outer_symbols_;
};

}  // namespace onnxquant
