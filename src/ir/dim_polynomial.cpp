#include <algorithm>
#include <iterator>
#include <limits>

#include "dim_expression.h"

namespace onnxquant {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kLargestExact = 0x1p52;
constexpr size_t kMostQuotientTerms = 64;

bool factor_precedes(const DimExpression* a, const DimExpression* b) {
  return compare(a->as_dim(), b->as_dim()) < 0;
}

bool term_precedes(const DimTerm& a, const DimTerm& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::ranges::lexicographical_compare(a.factors, b.factors, factor_precedes);
}

}  // namespace

Interval::Interval(double lowest, double highest)
    : low(lowest < -kLargestExact ? -kInfinity : std::min(lowest, kLargestExact)),
      high(highest > kLargestExact ? kInfinity : std::max(highest, -kLargestExact)) {}

Interval Interval::of(const Dim& dim) {
  if (const DimExpression* expression = DimExpression::of(dim)) return expression->bounds;
  const auto value = static_cast<double>(*dim.constant());
  return {value, value};
}

int64_t Interval::lower_bound() const {
  return low == -kInfinity ? kNoLowerBound : static_cast<int64_t>(low);
}

int64_t Interval::upper_bound() const {
  return high == kInfinity ? kNoUpperBound : static_cast<int64_t>(high);
}

Interval operator+(const Interval& a, const Interval& b) {
  return {a.low + b.low, a.high + b.high};
}

Interval operator*(const Interval& a, const Interval& b) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] = std::minmax(
      {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high};
}

Polynomial Polynomial::of(const Dim& dim) {
  const DimExpression* expression = DimExpression::of(dim);
  if (!expression) return dim == 0 ? Polynomial{} : Polynomial{{DimTerm{*dim.constant()}}};
  if (expression->kind == DimExpression::Kind::kSum) return {expression->terms};
  return {{DimTerm{1, {expression}}}};
}

void Polynomial::normalize() {
  std::ranges::stable_sort(terms, term_precedes);
  std::vector<DimTerm> merged;
  for (DimTerm& term : terms) {
    if (!merged.empty() && merged.back().factors == term.factors) {
      int64_t& sum = merged.back().coefficient;
      overflowed |= __builtin_add_overflow(sum, term.coefficient, &sum);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const DimTerm& term) { return term.coefficient == 0; });
  terms = std::move(merged);
}

Interval Polynomial::bounds() const {
  if (overflowed) return {-kInfinity, kInfinity};
  Interval sum(0, 0);
  for (const DimTerm& term : terms) {
    Interval product = Interval::of(term.coefficient);
    for (const DimExpression* factor : term.factors) product = product * factor->bounds;
    sum = sum + product;
  }
  return sum;
}

Polynomial operator+(Polynomial a, const Polynomial& b) {
  a.terms.insert(a.terms.end(), b.terms.begin(), b.terms.end());
  a.overflowed |= b.overflowed;
  a.normalize();
  return a;
}

Polynomial operator-(Polynomial a, const Polynomial& b) {
  return std::move(a) + b * Polynomial::of(-1);
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  Polynomial product{.overflowed = a.overflowed || b.overflowed};
  for (const DimTerm& x : a.terms) {
    for (const DimTerm& y : b.terms) {
      DimTerm& term = product.terms.emplace_back();
      product.overflowed |= __builtin_mul_overflow(x.coefficient, y.coefficient, &term.coefficient);
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors), factor_precedes);
    }
  }
  product.normalize();
  return product;
}

std::optional<Polynomial> divide_exactly(Polynomial dividend, const Polynomial& divisor) {
  const DimTerm& lead = divisor.terms.front();
  Polynomial quotient;
  while (!dividend.terms.empty() && !dividend.overflowed) {
    const DimTerm& next = dividend.terms.front();
    if (quotient.terms.size() == kMostQuotientTerms || next.coefficient == kNoLowerBound ||
        next.coefficient % lead.coefficient != 0 ||
        !std::ranges::includes(next.factors, lead.factors, factor_precedes)) {
      return std::nullopt;
    }
    DimTerm& term = quotient.terms.emplace_back(DimTerm{next.coefficient / lead.coefficient});
    std::ranges::set_difference(next.factors, lead.factors, std::back_inserter(term.factors),
                                factor_precedes);
    dividend = std::move(dividend) - Polynomial{{term}} * divisor;
  }
  return dividend.overflowed ? std::nullopt : std::optional(std::move(quotient));
}

}  // namespace onnxquant
