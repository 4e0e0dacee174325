// Internal header: not installed, and free to change.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "onnxquant/support/function_ref.h"

namespace onnxquant {

constexpr int64_t kNoUpperBound = std::numeric_limits<int64_t>::max();
constexpr int64_t kNoLowerBound = std::numeric_limits<int64_t>::min();

struct DimSymbol;
struct DimExpression;

/// An int64 expression over symbols: sums, products, floor divisions, min and max. Expressions are
/// simplified and interned, so equal Dims are equal for all inputs. Unequal ones may still
/// coincide.
class Dim {
 public:
  Dim(int64_t constant = 0) : constant_(constant) {}
  /// A new symbol, different from every other whatever its name.
  static Dim symbol(DimSymbol description);

  std::optional<int64_t> constant() const {
    return expression_ ? std::nullopt : std::optional(constant_);
  }
  int64_t lower_bound() const;
  int64_t upper_bound() const;
  /// Null unless the expression is a single symbol.
  const DimSymbol* as_symbol() const;
  std::vector<const DimSymbol*> symbols() const;
  /// Empty if a symbol has no value.
  std::optional<int64_t> evaluate(
      FunctionRef<std::optional<int64_t>(const DimSymbol&)> value_of) const;
  std::string to_string() const;

  friend bool operator==(const Dim&, const Dim&) = default;

 private:
  friend struct DimExpression;

  int64_t constant_ = 0;
  const DimExpression* expression_ = nullptr;
};

struct DimSymbol {
  enum class Source { kInput, kData, kUnknownOperator, kNotInferred };

  std::string name;
  Source source = Source::kInput;
  /// The graph input or the node that it comes from, as a message would name it.
  std::string origin;
  int64_t lower_bound = 0;
  int64_t upper_bound = kNoUpperBound;
};

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator*(const Dim& a, const Dim& b);
/// These hold wherever b is not 0. A result that overflows or grows too long is a new symbol.
Dim floor_div(const Dim& a, const Dim& b);
Dim ceil_div(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
/// Whether a <= b can be proved for all inputs.
bool is_at_most(const Dim& a, const Dim& b);

using Dims = std::vector<Dim>;

Dim product(const Dims& dims);
/// Empty unless every dim is constant.
std::optional<std::vector<int64_t>> constant_dims(const Dims& dims);

}  // namespace onnxquant
