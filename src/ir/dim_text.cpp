#include "dim_expression.h"
#include "onnxquant/support/text.h"

namespace onnxquant {
namespace {

using Kind = DimExpression::Kind;

std::string operand_text(const Dim& dim) {
  const DimExpression* expression = DimExpression::of(dim);
  const bool binds_loosely =
      expression && (expression->kind == Kind::kSum || expression->kind == Kind::kFloorDiv);
  return binds_loosely ? cat('(', dim.to_string(), ')') : dim.to_string();
}

std::string sum_text(const std::vector<DimTerm>& terms) {
  std::string text;
  for (const DimTerm& term : terms) {
    const int64_t magnitude = term.coefficient < 0 ? -term.coefficient : term.coefficient;
    const bool is_first = text.empty();
    if (term.coefficient < 0) {
      text += is_first ? "-" : " - ";
    } else if (!is_first) {
      text += " + ";
    }
    if (magnitude == 1 && term.factors.size() == 1 && !(is_first && term.coefficient < 0)) {
      text += term.factors[0]->as_dim().to_string();
      continue;
    }
    std::string product = magnitude != 1 || term.factors.empty() ? cat(magnitude) : "";
    for (const DimExpression* factor : term.factors) {
      product += cat(product.empty() ? "" : "*", operand_text(factor->as_dim()));
    }
    text += product;
  }
  return text;
}

}  // namespace

// The text is a Python expression.
std::string Dim::to_string() const {
  if (!expression_) return cat(constant_);
  const DimExpression& expression = *expression_;
  if (expression.kind == Kind::kSymbol) return expression.symbol.name;
  if (expression.kind == Kind::kSum) return sum_text(expression.terms);
  if (expression.kind == Kind::kFloorDiv) {
    return cat(operand_text(expression.left), "//", operand_text(expression.right));
  }
  return cat(expression.kind == Kind::kMin ? "min(" : "max(", expression.left.to_string(), ", ",
             expression.right.to_string(), ')');
}

}  // namespace onnxquant
