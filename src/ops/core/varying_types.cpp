#include "varying_types.h"

#include <algorithm>

namespace onnxquant {
namespace {

/// Whether the sequence comes from a rule that marks each size which differs among its tensors
/// with a symbol of its own.
bool marks_varying_dims(const Value* sequence) {
  const Node* producer = sequence ? sequence->producer() : nullptr;
  return producer && (producer->is("SplitToSequence") || producer->is("SequenceConstruct") ||
                      producer->is("SequenceInsert") || producer->is("SequenceErase"));
}

}  // namespace

Dim either_dim(ShapeContext& context, const Dim& a, const Dim& b) {
  const int64_t lower = std::max<int64_t>(0, std::min(a.lower_bound(), b.lower_bound()));
  const int64_t upper = std::max({lower, a.upper_bound(), b.upper_bound()});
  return context.host().new_symbol(context.node(), DimSymbol::Source::kData, lower, upper);
}

Type either_type(ShapeContext& context, const Type& a, const Type& b) {
  // ONNX requires both to have one element type, so either may tell it.
  Type type{.element = a.element == DataType::kUndefined ? b.element : a.element,
            .is_sequence = a.is_sequence || b.is_sequence,
            .is_optional = a.is_optional || b.is_optional};
  if (b.element != DataType::kUndefined && b.element != type.element) return {};
  if (!a.shape || !b.shape || a.shape->size() != b.shape->size()) return type;
  type.shape = a.shape;
  for (size_t axis = 0; axis < a.shape->size(); ++axis) {
    Dim& dim = (*type.shape)[axis];
    if (dim != (*b.shape)[axis]) dim = either_dim(context, dim, (*b.shape)[axis]);
  }
  if (a.shape == b.shape && a.contents == b.contents) type.contents = a.contents;
  return type;
}

Type element_type(ShapeContext& context, size_t input) {
  Type type{.element = context.input(input).element, .shape = context.input(input).shape};
  if (!type.shape) return type;
  const bool is_marked = marks_varying_dims(context.node().input(input));
  for (Dim& dim : *type.shape) {
    const DimSymbol* symbol = dim.as_symbol();
    const bool may_be_mark = symbol && symbol->source == DimSymbol::Source::kData;
    if (!dim.constant() && (!is_marked || may_be_mark)) dim = either_dim(context, dim, dim);
  }
  return type;
}

bool is_empty_sequence(const Value* value) {
  return value && value->producer() && value->producer()->is("SequenceEmpty");
}

SubgraphBoundary::SubgraphBoundary(ShapeContext& context) : context_(context) {
  std::vector<Value*> visible = context.node().captured_values();
  visible.insert(visible.end(), context.node().inputs().begin(), context.node().inputs().end());
  for (const Value* value : visible) {
    if (!value) continue;
    for (const auto* dims : {&value->type.shape, &value->type.contents}) {
      for (const Dim& dim : dims->value_or(Dims{})) {
        for (const DimSymbol* symbol : dim.symbols()) outer_symbols_.insert(symbol);
      }
    }
  }
}

bool SubgraphBoundary::is_outer(const Dim& dim) const {
  return std::ranges::all_of(
      dim.symbols(), [&](const DimSymbol* symbol) { return outer_symbols_.contains(symbol); });
}

Type SubgraphBoundary::exported(Type type) const {
  if (type.contents &&
      !std::ranges::all_of(*type.contents, [&](const Dim& dim) { return is_outer(dim); })) {
    type.contents.reset();
  }
  if (!type.shape) return type;
  for (Dim& dim : *type.shape) {
    if (!is_outer(dim)) dim = either_dim(context_, dim, dim);
  }
  return type;
}

}  // namespace onnxquant
