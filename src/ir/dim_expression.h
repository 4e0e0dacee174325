#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <vector>

#include "onnxquant/ir/dim.h"

namespace onnxquant {

/// Bounds in doubles, for their infinities. Those that a double cannot hold exactly are loosened.
struct Interval {
  Interval(double lowest, double highest);
  static Interval of(const Dim& dim);

  int64_t lower_bound() const;
  int64_t upper_bound() const;

  double low;
  double high;
};

Interval operator+(const Interval& a, const Interval& b);
Interval operator*(const Interval& a, const Interval& b);

/// A coefficient times a sorted product of expressions that are not sums.
struct DimTerm {
  int64_t coefficient = 0;
  std::vector<const DimExpression*> factors;

  friend bool operator==(const DimTerm&, const DimTerm&) = default;
};

/// Terms in graded lexicographic order, so the constant is last. Zero has no terms.
struct Polynomial {
  static Polynomial of(const Dim& dim);

  /// Sorts the terms and merges the like ones.
  void normalize();
  Interval bounds() const;

  std::vector<DimTerm> terms;
  /// Whether a coefficient overflowed, which makes the terms meaningless.
  bool overflowed = false;
};

Polynomial operator+(Polynomial a, const Polynomial& b);
Polynomial operator-(Polynomial a, const Polynomial& b);
Polynomial operator*(const Polynomial& a, const Polynomial& b);
/// Empty unless the divisor, which is not zero, leaves no remainder.
std::optional<Polynomial> divide_exactly(Polynomial dividend, const Polynomial& divisor);

/// Interned and immutable; it lives as long as the process.
struct DimExpression {
  enum class Kind { kSymbol, kFloorDiv, kMin, kMax, kSum };

  /// Null for a constant.
  static const DimExpression* of(const Dim& dim) { return dim.expression_; }
  static Dim make_symbol(DimSymbol symbol);
  /// These give a new symbol in place of an expression that is too long or has overflowed.
  static Dim make_binary(Kind kind, const Dim& a, const Dim& b, const Interval& bounds);
  static Dim make_sum(Polynomial polynomial);

  Dim as_dim() const;

  Kind kind = Kind::kSymbol;
  DimSymbol symbol;
  /// Orders symbols by creation.
  uint64_t serial = 0;
  Dim left;
  Dim right;
  std::vector<DimTerm> terms;

  Interval bounds{0, 0};
  /// The number of leaves when it is written out.
  int64_t length = 1;
  /// Of the structure and the symbols' names.
  uint64_t hash = 0;
};

/// A total order that does not depend on addresses. Constants come last.
std::strong_ordering compare(const Dim& a, const Dim& b);

}  // namespace onnxquant
