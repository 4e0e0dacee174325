#include "unknown_outputs.h"

#include <variant>

#include "onnxquant/support/limits.h"

namespace onnxquant {
namespace {

// An output's annotation may be on the value or on the graph's interface.
const DeclaredType& declaration(const Value& value) {
  if (value.declared.element != DataType::kUndefined) return value.declared;
  for (const Use& use : value.uses()) {
    if (use.node == &value.graph().sink()) return value.graph().output_slots[use.index].declared;
  }
  return value.declared;
}

size_t list_length(const Node& node, std::string_view attribute) {
  const auto* list = std::get_if<std::vector<int64_t>>(node.attributes.find(attribute));
  return list ? list->size() : 0;
}

// The rank without which the node would fail, or 0.
size_t required_rank(const Node& node, int input) {
  if (!node.domain.empty() || input != 0) return 0;
  if (node.is("Gemm")) return 2;
  if (node.is("Transpose")) return list_length(node, "perm");
  if (const size_t axes = list_length(node, "kernel_shape")) return axes + 2;
  const Tensor* weight = node.constant_input(1);
  return weight && (node.is("Conv") || node.is("ConvTranspose")) ? weight->rank() : 0;
}

// That of a constant operand which the node needs it to match.
DataType required_element(const Node& node, int input) {
  const Tensor* other = input < 2 ? node.constant_input(1 - input) : nullptr;
  for (const char* op_type :
       {"Conv", "ConvTranspose", "Gemm", "MatMul", "Add", "Sub", "Mul", "Div"}) {
    if (other && node.is(op_type)) return other->type();
  }
  return DataType::kUndefined;
}

}  // namespace

Type declared_kind(const Value& value) {
  const DeclaredType& declared = declaration(value);
  return {.element = declared.element,
          .is_sequence = declared.is_sequence,
          .is_optional = declared.is_optional};
}

void infer_unknown_outputs(ShapeContext& context) {
  for (size_t i = 0; i < context.output_count(); ++i) {
    const Value* value = context.node().output(i);
    if (!value) continue;
    Type type = declared_kind(*value);
    std::optional<size_t> rank;
    for (const Use& use : value->uses()) {
      // A reader in a subgraph may never run, and so demands nothing.
      if (&use.node->graph() != &value->graph()) continue;
      const size_t required = required_rank(*use.node, use.index);
      if (required > rank.value_or(0)) rank = required;
      const DataType element = required_element(*use.node, use.index);
      if (element != DataType::kUndefined) type.element = element;
    }
    // Exporters write an empty shape for "unknown" as well as for a scalar.
    const auto& declared = declaration(*value).shape;
    if (!rank && declared && !declared->empty()) rank = declared->size();
    if (rank && *rank <= limits::kRank) {
      for (Dim& dim : type.shape.emplace(*rank)) {
        dim = context.host().new_symbol(context.node(), DimSymbol::Source::kUnknownOperator, 0,
                                        kNoUpperBound);
      }
    }
    context.set_output(i, std::move(type));
  }
}

}  // namespace onnxquant
