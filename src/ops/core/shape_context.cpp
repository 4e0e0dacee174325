#include "onnxquant/ops/shape_context.h"

#include <algorithm>

#include "onnxquant/support/error.h"
#include "onnxquant/support/limits.h"

namespace onnxquant {
namespace {

// Longer constants are data rather than sizes, though Split's list of sizes can be long.
constexpr int64_t kMostConstantContents = 4096;

bool can_be_one(const Dim& dim) { return dim.lower_bound() <= 1 && dim.upper_bound() >= 1; }

// Whether a is 0 wherever b is.
bool is_zero_with(const Dim& a, const Dim& b) {
  return b.lower_bound() > 0 || floor_div(a, b) * b == a;
}

Dim broadcast_dim(ShapeContext& context, const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  require(!a.constant() || !b.constant(), "sizes ", a.to_string(), " and ", b.to_string(),
          " do not broadcast");
  if (!can_be_one(b) && (b.constant() || can_be_one(a))) return b;
  if (!can_be_one(a)) return a;
  // The larger wins, except that 0 wins over 1.
  if (a.lower_bound() > 0 && b.lower_bound() > 0) return max(a, b);
  for (const auto& [small, large] : {std::pair(a, b), std::pair(b, a)}) {
    if (is_at_most(small, large) &&
        (is_zero_with(large, small) || is_at_most(min(large, 1), small))) {
      return large;
    }
  }
  return context.host().broadcast_symbol(context.node(), a, b);
}

}  // namespace

ShapeContext::ShapeContext(const Node& node, ShapeHost& host)
    : node_(node), host_(host), outputs_(node.outputs().size()) {}

const Type& ShapeContext::input(size_t index) const {
  static const Type unknown;
  return has_input(index) ? node_.input(index)->type : unknown;
}

const Dims* ShapeContext::shape(size_t index) const {
  const Type& type = input(index);
  return type.shape ? &*type.shape : nullptr;
}

std::optional<Dims> ShapeContext::contents(size_t index) const {
  return constant(index) ? constant_contents(*constant(index)) : input(index).contents;
}

std::optional<std::vector<int64_t>> ShapeContext::constant_ints(size_t index) const {
  const std::optional<Dims> values = contents(index);
  return values ? constant_dims(*values) : std::nullopt;
}

void ShapeContext::set_output(size_t index, Type type) {
  if (index < outputs_.size()) outputs_[index] = std::move(type);
}

void ShapeContext::set_output(size_t index, DataType element, std::optional<Dims> shape) {
  set_output(index, Type{element, std::move(shape)});
}

Dim ShapeContext::data_dependent_dim(const Dim& upper_bound) {
  if (upper_bound == 0) return 0;
  return host_.new_symbol(node_, DimSymbol::Source::kData, 0,
                          std::max<int64_t>(upper_bound.upper_bound(), 0));
}

Dim ShapeContext::unknown_dim() {
  return host_.new_symbol(node_, DimSymbol::Source::kNotInferred, 0, kNoUpperBound);
}

Dims ShapeContext::unknown_dims(size_t rank) {
  require(rank <= limits::kRank, "rank ", rank, " is over the limit of ", limits::kRank);
  Dims dims(rank);
  for (Dim& dim : dims) dim = unknown_dim();
  return dims;
}

std::optional<Dims> ShapeContext::broadcast(const std::optional<Dims>& a,
                                            const std::optional<Dims>& b) {
  if (!a || !b) return std::nullopt;
  const Dims& shorter = a->size() < b->size() ? *a : *b;
  Dims result = a->size() < b->size() ? *b : *a;
  const size_t offset = result.size() - shorter.size();
  for (size_t i = 0; i < shorter.size(); ++i) {
    result[offset + i] = broadcast_dim(*this, result[offset + i], shorter[i]);
  }
  return result;
}

Dim ShapeHost::broadcast_symbol(const Node& node, const Dim& a, const Dim& b) {
  return new_symbol(node, DimSymbol::Source::kNotInferred,
                    std::max<int64_t>(std::min(a.lower_bound(), b.lower_bound()), 0),
                    std::max(a.upper_bound(), b.upper_bound()));
}

std::optional<Dims> constant_contents(const Tensor& tensor) {
  const bool is_integral = is_integer(tensor.type()) || tensor.type() == DataType::kBool;
  if (!is_integral || tensor.size() > kMostConstantContents) return std::nullopt;
  const std::vector<int64_t> values = tensor.to_ints();
  const bool wrapped = tensor.type() == DataType::kUint64 &&
                       std::ranges::any_of(values, [](int64_t value) { return value < 0; });
  return wrapped ? std::nullopt : std::optional(Dims(values.begin(), values.end()));
}

void infer_like_input(ShapeContext& context) {
  context.set_output(0, context.input(0).element, context.input(0).shape);
}

}  // namespace onnxquant
