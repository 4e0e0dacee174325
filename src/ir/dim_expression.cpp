#include "dim_expression.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "onnxquant/support/hash.h"
#include "onnxquant/support/text.h"

namespace onnxquant {
namespace {

using Kind = DimExpression::Kind;

// Keeps the cost of each operation, and so of each node's inference, below a constant.
constexpr int64_t kLongestExpression = 120;
// An expression with a larger coefficient would wrap around in a model's own int64 arithmetic.
constexpr int64_t kLargestCoefficient = int64_t{1} << 61;

class Table {
 public:
  static Table& instance() {
    // Never destroyed, since other threads and static objects may hold Dims at exit.
    static Table& table = *new Table;
    return table;
  }

  const DimExpression& add_symbol(DimExpression symbol) {
    const std::scoped_lock lock(mutex_);
    symbol.serial = storage_.size();
    return storage_.emplace_back(std::move(symbol));
  }

  const DimExpression& intern(DimExpression wanted) {
    const uint64_t key = key_of(wanted);
    const std::scoped_lock lock(mutex_);
    for (auto [entry, end] = index_.equal_range(key); entry != end; ++entry) {
      const DimExpression& known = *entry->second;
      if (known.kind == wanted.kind && known.left == wanted.left && known.right == wanted.right &&
          known.terms == wanted.terms) {
        return known;
      }
    }
    return *index_.emplace(key, &storage_.emplace_back(std::move(wanted)))->second;
  }

 private:
  // The hash alone would collide for every model whose symbols have the same names.
  static uint64_t key_of(const DimExpression& expression) {
    const auto address = [](const DimExpression* part) { return std::bit_cast<uintptr_t>(part); };
    uint64_t key = expression.hash + address(DimExpression::of(expression.left)) +
                   31 * address(DimExpression::of(expression.right));
    for (const DimTerm& term : expression.terms) {
      for (const DimExpression* factor : term.factors) key = key * 31 + address(factor);
    }
    return key;
  }

  std::mutex mutex_;
  std::deque<DimExpression> storage_;
  std::unordered_multimap<uint64_t, const DimExpression*> index_;
};

uint64_t mix(uint64_t hash, uint64_t part) {
  return hash_bytes({reinterpret_cast<const char*>(&part), sizeof part}, hash);
}

Dim stand_in_for(const DimExpression& expression) {
  return Dim::symbol({cat("expr", expression.hash % 100'000'000), DimSymbol::Source::kNotInferred,
                      "an expression too large to keep", expression.bounds.lower_bound(),
                      expression.bounds.upper_bound()});
}

Dim finish(DimExpression expression) {
  if (expression.bounds.low == expression.bounds.high) return expression.bounds.lower_bound();
  if (expression.length > kLongestExpression) return stand_in_for(expression);
  return Table::instance().intern(std::move(expression)).as_dim();
}

}  // namespace

Dim DimExpression::as_dim() const {
  Dim dim;
  dim.expression_ = this;
  return dim;
}

Dim DimExpression::make_symbol(DimSymbol symbol) {
  DimExpression expression;
  expression.bounds = {static_cast<double>(symbol.lower_bound),
                       static_cast<double>(symbol.upper_bound)};
  expression.hash = hash_bytes(symbol.name);
  expression.symbol = std::move(symbol);
  return Table::instance().add_symbol(std::move(expression)).as_dim();
}

Dim DimExpression::make_binary(Kind kind, const Dim& a, const Dim& b, const Interval& bounds) {
  DimExpression expression{.kind = kind, .left = a, .right = b, .bounds = bounds, .length = 0};
  expression.hash = static_cast<uint64_t>(kind);
  for (const Dim& operand : {a, b}) {
    expression.length += of(operand) ? of(operand)->length : 1;
    expression.hash = mix(expression.hash, of(operand) ? of(operand)->hash : operand.constant_);
  }
  return finish(std::move(expression));
}

Dim DimExpression::make_sum(Polynomial polynomial) {
  if (!polynomial.overflowed && polynomial.terms.size() <= 1) {
    if (polynomial.terms.empty()) return 0;
    const DimTerm& term = polynomial.terms[0];
    if (term.factors.empty()) return term.coefficient;
    if (term.factors.size() == 1 && term.coefficient == 1) return term.factors[0]->as_dim();
  }
  DimExpression expression{.kind = Kind::kSum, .length = 0};
  for (const DimTerm& term : polynomial.terms) {
    polynomial.overflowed |=
        term.coefficient > kLargestCoefficient || term.coefficient < -kLargestCoefficient;
    expression.length += term.factors.empty();
    expression.hash = mix(expression.hash, term.coefficient);
    for (const DimExpression* factor : term.factors) {
      expression.length += factor->length;
      expression.hash = mix(expression.hash, factor->hash);
    }
  }
  expression.bounds = polynomial.bounds();
  if (polynomial.overflowed) return stand_in_for(expression);
  expression.terms = std::move(polynomial.terms);
  return finish(std::move(expression));
}

std::strong_ordering compare(const Dim& a, const Dim& b) {
  const DimExpression* x = DimExpression::of(a);
  const DimExpression* y = DimExpression::of(b);
  if (!x && !y) return *a.constant() <=> *b.constant();
  if (!x || !y || x == y) return !x <=> !y;
  if (x->kind != y->kind) return x->kind <=> y->kind;
  if (x->kind == Kind::kSymbol) return x->serial <=> y->serial;
  if (x->kind != Kind::kSum) {
    return x->left != y->left ? compare(x->left, y->left) : compare(x->right, y->right);
  }
  if (x->terms.size() != y->terms.size()) return x->terms.size() <=> y->terms.size();
  const auto [s, t] = std::ranges::mismatch(x->terms, y->terms);
  if (s->factors.size() != t->factors.size()) return s->factors.size() <=> t->factors.size();
  const auto [f, g] = std::ranges::mismatch(s->factors, t->factors);
  if (f == s->factors.end()) return s->coefficient <=> t->coefficient;
  return compare((*f)->as_dim(), (*g)->as_dim());
}

}  // namespace onnxquant
