#include "onnxquant/ir/dim.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "dim_expression.h"

namespace onnxquant {
namespace {

using Kind = DimExpression::Kind;

// How many minima, maxima and divisions one proof may look into.
constexpr int kProofSteps = 12;

int64_t floor_quotient(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }

bool can_divide(int64_t a, int64_t b) { return b != 0 && !(a == kNoLowerBound && b == -1); }

// The divisor of a division by a positive constant, or 0.
int64_t constant_divisor(const DimExpression& expression) {
  if (expression.kind != Kind::kFloorDiv) return 0;
  return std::max<int64_t>(expression.right.constant().value_or(0), 0);
}

bool prove_nonnegative(const Polynomial& sum, int& steps) {
  if (sum.bounds().low >= 0) return true;
  if (sum.overflowed || sum.bounds().high < 0) return false;
  // The last term is the most deeply nested kind, so what it holds may cancel against the others.
  for (size_t i = sum.terms.size(); i-- > 0;) {
    const DimTerm& term = sum.terms[i];
    if (term.factors.size() != 1) continue;
    const DimExpression& part = *term.factors[0];
    const int64_t divisor = constant_divisor(part);
    if (part.kind != Kind::kMin && part.kind != Kind::kMax && divisor == 0) continue;
    if (--steps < 0) return false;
    const Polynomial rest = sum - Polynomial{{term}};
    const Polynomial scale = Polynomial::of(term.coefficient);
    if (divisor) {
      // x - (d - 1) <= d * floor(x / d) <= x, and an integer above -1 is at least 0.
      const Polynomial slack = Polynomial::of(divisor - 1);
      const Polynomial x = Polynomial::of(part.left);
      const Polynomial least = scale * (term.coefficient > 0 ? x - slack : x);
      return prove_nonnegative(rest * Polynomial::of(divisor) + least + slack, steps);
    }
    const auto holds_with = [&](const Dim& operand) {
      return prove_nonnegative(rest + scale * Polynomial::of(operand), steps);
    };
    const bool needs_both = (part.kind == Kind::kMin) == (term.coefficient > 0);
    return needs_both ? holds_with(part.left) && holds_with(part.right)
                      : holds_with(part.left) || holds_with(part.right);
  }
  return false;
}

Interval quotient_bounds(const Dim& a, const Dim& b) {
  const Interval x = Interval::of(a);
  const Interval y = Interval::of(b);
  if (y.low < 0) {
    const double largest = std::max(-x.low, x.high);
    return {-largest, largest};
  }
  const double smallest = std::max(y.low, 1.0);
  const double largest = std::max(y.high, 1.0);
  return {std::floor(x.low / (x.low < 0 ? smallest : largest)),
          x.high < 0 ? -1 : std::floor(x.high / smallest)};
}

Dim divide_by_positive(const Dim& a, int64_t divisor) {
  Polynomial whole;
  Polynomial rest;
  int64_t common = divisor;
  int64_t offset = 0;
  for (const DimTerm& term : Polynomial::of(a).terms) {
    if (term.factors.empty()) {
      whole.terms.push_back({floor_quotient(term.coefficient, divisor)});
      offset = term.coefficient % divisor;
      offset += offset < 0 ? divisor : 0;
    } else if (term.coefficient % divisor == 0) {
      whole.terms.push_back({term.coefficient / divisor, term.factors});
    } else {
      rest.terms.push_back(term);
      common = std::gcd(common, term.coefficient);
    }
  }
  whole.normalize();
  const Dim outside = DimExpression::make_sum(whole);
  if (rest.terms.empty()) return outside;
  for (DimTerm& term : rest.terms) term.coefficient /= common;
  divisor /= common;
  offset /= common;

  const Dim inside = DimExpression::make_sum(rest);
  const DimExpression* nested = DimExpression::of(inside);
  const int64_t inner = nested ? constant_divisor(*nested) : 0;
  if (int64_t both = 0; inner && !__builtin_mul_overflow(inner, divisor, &both)) {
    return outside + floor_div(nested->left + offset * inner, both);
  }
  if (nested && (nested->kind == Kind::kMin || nested->kind == Kind::kMax) &&
      nested->right.constant()) {
    const Dim x = floor_div(nested->left + offset, divisor);
    const Dim y = floor_div(nested->right + offset, divisor);
    return outside + (nested->kind == Kind::kMin ? min(x, y) : max(x, y));
  }
  const Dim dividend = inside + offset;
  return outside + DimExpression::make_binary(Kind::kFloorDiv, dividend, divisor,
                                              quotient_bounds(dividend, divisor));
}

Dim extreme(Kind kind, const Dim& a, const Dim& b) {
  const bool is_min = kind == Kind::kMin;
  if (is_at_most(a, b)) return is_min ? a : b;
  if (is_at_most(b, a)) return is_min ? b : a;
  if (compare(b, a) < 0) return extreme(kind, b, a);
  const DimExpression* nested = DimExpression::of(a);
  if (nested->kind == kind && b.constant() && nested->right.constant()) {
    return extreme(kind, nested->left, extreme(kind, nested->right, b));
  }
  // max(x - 1, 0) becomes max(x, 1) - 1, so that a chain of pools does not nest.
  if (b.constant() && nested->kind == Kind::kSum && nested->terms.back().factors.empty()) {
    const Dim offset = nested->terms.back().coefficient;
    if ((b - offset).constant()) return extreme(kind, a - offset, b - offset) + offset;
  }
  const Interval x = Interval::of(a);
  const Interval y = Interval::of(b);
  return DimExpression::make_binary(
      kind, a, b,
      is_min ? Interval(std::min(x.low, y.low), std::min(x.high, y.high))
             : Interval(std::max(x.low, y.low), std::max(x.high, y.high)));
}

void collect_symbols(const DimExpression* expression, std::vector<const DimSymbol*>& symbols) {
  if (!expression) return;
  if (expression->kind == Kind::kSymbol && !std::ranges::count(symbols, &expression->symbol)) {
    symbols.push_back(&expression->symbol);
  }
  collect_symbols(DimExpression::of(expression->left), symbols);
  collect_symbols(DimExpression::of(expression->right), symbols);
  for (const DimTerm& term : expression->terms) {
    for (const DimExpression* factor : term.factors) collect_symbols(factor, symbols);
  }
}

}  // namespace

Dim Dim::symbol(DimSymbol description) {
  return DimExpression::make_symbol(std::move(description));
}

int64_t Dim::lower_bound() const {
  return expression_ ? expression_->bounds.lower_bound() : constant_;
}

int64_t Dim::upper_bound() const {
  return expression_ ? expression_->bounds.upper_bound() : constant_;
}

const DimSymbol* Dim::as_symbol() const {
  return expression_ && expression_->kind == Kind::kSymbol ? &expression_->symbol : nullptr;
}

std::vector<const DimSymbol*> Dim::symbols() const {
  std::vector<const DimSymbol*> symbols;
  collect_symbols(expression_, symbols);
  return symbols;
}

std::optional<int64_t> Dim::evaluate(
    FunctionRef<std::optional<int64_t>(const DimSymbol&)> value_of) const {
  if (!expression_) return constant_;
  const Kind kind = expression_->kind;
  if (kind == Kind::kSymbol) return value_of(expression_->symbol);
  if (kind != Kind::kSum) {
    const auto a = expression_->left.evaluate(value_of);
    const auto b = expression_->right.evaluate(value_of);
    if (!a || !b) return std::nullopt;
    if (kind != Kind::kFloorDiv) return kind == Kind::kMin ? std::min(*a, *b) : std::max(*a, *b);
    return can_divide(*a, *b) ? std::optional(floor_quotient(*a, *b)) : std::nullopt;
  }
  int64_t sum = 0;
  for (const DimTerm& term : expression_->terms) {
    int64_t product = term.coefficient;
    for (const DimExpression* factor : term.factors) {
      const auto value = factor->as_dim().evaluate(value_of);
      if (!value || __builtin_mul_overflow(product, *value, &product)) return std::nullopt;
    }
    if (__builtin_add_overflow(sum, product, &sum)) return std::nullopt;
  }
  return sum;
}

Dim operator+(const Dim& a, const Dim& b) {
  int64_t sum = 0;
  if (a.constant() && b.constant() && !__builtin_add_overflow(*a.constant(), *b.constant(), &sum)) {
    return sum;
  }
  return DimExpression::make_sum(Polynomial::of(a) + Polynomial::of(b));
}

Dim operator-(const Dim& a, const Dim& b) {
  return DimExpression::make_sum(Polynomial::of(a) - Polynomial::of(b));
}

Dim operator*(const Dim& a, const Dim& b) {
  int64_t product = 0;
  if (a.constant() && b.constant() &&
      !__builtin_mul_overflow(*a.constant(), *b.constant(), &product)) {
    return product;
  }
  return DimExpression::make_sum(Polynomial::of(a) * Polynomial::of(b));
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (a.constant() && b.constant() && can_divide(*a.constant(), *b.constant())) {
    return floor_quotient(*a.constant(), *b.constant());
  }
  if (b == 0 || b == kNoLowerBound) return DimExpression::make_sum({.overflowed = true});
  if (const auto divisor = b.constant()) {
    return *divisor > 0 ? divide_by_positive(a, *divisor) : floor_div(0 - a, -*divisor);
  }
  if (auto quotient = divide_exactly(Polynomial::of(a), Polynomial::of(b))) {
    return DimExpression::make_sum(std::move(*quotient));
  }
  // What is left of (h*w*6) / (w*4) is (h*6) / 4.
  Polynomial unit = Polynomial::of(b);
  int64_t common = 0;
  for (const DimTerm& term : unit.terms) common = std::gcd(common, term.coefficient);
  for (DimTerm& term : unit.terms) term.coefficient /= common;
  if (auto quotient = divide_exactly(Polynomial::of(a), unit)) {
    return floor_div(DimExpression::make_sum(std::move(*quotient)), common);
  }
  return DimExpression::make_binary(Kind::kFloorDiv, a, b, quotient_bounds(a, b));
}

Dim ceil_div(const Dim& a, const Dim& b) {
  if (!a.constant() && b.constant() > 0 && b.constant() < kNoUpperBound / 8) {
    return floor_div(a + (b - 1), b);
  }
  return 0 - floor_div(0 - a, b);
}

Dim min(const Dim& a, const Dim& b) { return extreme(Kind::kMin, a, b); }

Dim max(const Dim& a, const Dim& b) { return extreme(Kind::kMax, a, b); }

bool is_at_most(const Dim& a, const Dim& b) {
  if (a == b || a.upper_bound() <= b.lower_bound()) return true;
  if (a.lower_bound() > b.upper_bound()) return false;
  int steps = kProofSteps;
  return prove_nonnegative(Polynomial::of(b) - Polynomial::of(a), steps);
}

Dim product(const Dims& dims) {
  Dim result = 1;
  for (const Dim& dim : dims) result = result * dim;
  return result;
}

std::optional<std::vector<int64_t>> constant_dims(const Dims& dims) {
  std::vector<int64_t> sizes;
  for (const Dim& dim : dims) {
    if (!dim.constant()) return std::nullopt;
    sizes.push_back(*dim.constant());
  }
  return sizes;
}

}  // namespace onnxquant
