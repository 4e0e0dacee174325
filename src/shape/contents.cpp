#include "contents.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "onnxquant/ops/strides.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

constexpr int64_t kLargeSize = 1 << 12;

constexpr auto kMovers = std::to_array<std::string_view>(
    {"Concat", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Reshape", "Slice",
     "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"});

// The shape of a tensor that can have contents.
std::optional<Shape> small_shape(const Type& type) {
  const bool is_integral = is_integer(type.element) || type.element == DataType::kBool;
  if (!is_integral || type.is_sequence || !type.shape) return std::nullopt;
  std::optional<Shape> shape = constant_dims(*type.shape);
  const std::optional<int64_t> size = shape ? product(*type.shape).constant() : std::nullopt;
  return size && *size >= 0 && *size <= kMostContents ? shape : std::nullopt;
}

Dim unknown_value(ShapeContext& context, int64_t lower_bound, int64_t upper_bound) {
  return context.host().new_symbol(context.node(), DimSymbol::Source::kData, lower_bound,
                                   upper_bound);
}

// The contents of the first `count` inputs, as tensors of positions in one table, which kernels can
// move about.
struct Operands {
  Dims table;
  std::vector<Tensor> positions;
};

std::optional<Operands> read_operands(ShapeContext& context, size_t count) {
  // One unknown size must not hide the sizes beside it, nor the bound that Min puts on it.
  const bool takes_unknowns = context.node().is("Concat") || context.node().is("Min");
  Operands operands;
  for (size_t i = 0; i < count; ++i) {
    const auto shape = context.shape(i) ? constant_dims(*context.shape(i)) : std::nullopt;
    std::optional<Dims> contents = context.contents(i);
    if (!contents && takes_unknowns && small_shape(context.input(i)) && shape->size() <= 1) {
      contents.emplace(element_count(*shape));
      for (Dim& value : *contents) value = unknown_value(context, kNoLowerBound, kNoUpperBound);
    }
    if (!shape || !contents) return std::nullopt;
    std::vector<int64_t> positions(contents->size());
    std::iota(positions.begin(), positions.end(), std::ssize(operands.table));
    operands.positions.push_back(Tensor::of(*shape, positions));
    operands.table.insert(operands.table.end(), contents->begin(), contents->end());
  }
  return operands;
}

void move_contents(const Operator& op, ShapeContext& context) {
  const size_t moved = op.role == Role::kJoins ? context.input_count() : 1;
  const std::optional<Operands> operands = read_operands(context, moved);
  if (!operands) return;
  std::vector<Datum> inputs(operands->positions.begin(), operands->positions.end());
  for (size_t i = moved; i < context.input_count(); ++i) {
    Datum& input = inputs.emplace_back();
    if (!context.has_input(i)) continue;
    const auto values = context.constant_ints(i);
    const auto shape = context.shape(i) ? constant_dims(*context.shape(i)) : std::nullopt;
    if (!values || !shape) return;
    input = Tensor::of(*shape, *values);
  }
  KernelContext kernel(context.node(), inputs);
  op.run(kernel);
  for (size_t i = 0; i < context.output_count(); ++i) {
    if (!kernel.outputs()[i].is_tensor()) continue;
    Dims& contents = context.outputs()[i].contents.emplace();
    for (const int64_t position : kernel.outputs()[i].tensor().values<int64_t>()) {
      contents.push_back(operands->table[position]);
    }
  }
}

// 1 or 0 where it can be proved.
Dim less(ShapeContext& context, const Dim& a, const Dim& b) {
  if (is_at_most(b, a)) return 0;
  return a.upper_bound() < b.lower_bound() || is_at_most(a + 1, b) ? 1
                                                                   : unknown_value(context, 0, 1);
}

Dim equal(ShapeContext& context, const Dim& a, const Dim& b) {
  if (a == b) return 1;
  return is_at_most(a + 1, b) || is_at_most(b + 1, a) ? 0 : unknown_value(context, 0, 1);
}

Dim truncated_quotient(ShapeContext& context, const Dim& a, const Dim& b) {
  const Dim quotient = floor_div(a, b);
  const bool is_a_negative = is_at_most(a, 0);
  const bool is_b_negative = is_at_most(b, 0);
  if (quotient * b == a) return quotient;
  if (!(is_a_negative || is_at_most(0, a)) || !(is_b_negative || is_at_most(0, b))) {
    return unknown_value(context, kNoLowerBound, kNoUpperBound);
  }
  return is_a_negative == is_b_negative ? quotient : ceil_div(a, b);
}

Dim remainder(ShapeContext& context, const Dim& a, const Dim& b) {
  const bool truncates = context.attributes().get_int("fmod", 0) != 0;
  return a - b * (truncates ? truncated_quotient(context, a, b) : floor_div(a, b));
}

Dim choose(ShapeContext& context, const Dims& x) {
  if (x[0] == 0) return x[2];
  if (x[0] == 1 || x[1] == x[2]) return x[1];
  return unknown_value(context, std::min(x[1].lower_bound(), x[2].lower_bound()),
                       std::max(x[1].upper_bound(), x[2].upper_bound()));
}

Dim least(const Dims& x) { return std::accumulate(x.begin() + 1, x.end(), x[0], min); }
Dim greatest(const Dims& x) { return std::accumulate(x.begin() + 1, x.end(), x[0], max); }

struct Formula {
  std::string_view op_type;
  /// The fewest operands that it reads.
  size_t operands;
  Dim (*apply)(ShapeContext&, const Dims&);
};

using Context = ShapeContext&;
constexpr auto kElementWise = std::to_array<Formula>({
    {"Add", 2, [](Context, const Dims& x) { return x[0] + x[1]; }},
    {"Sub", 2, [](Context, const Dims& x) { return x[0] - x[1]; }},
    {"Mul", 2, [](Context, const Dims& x) { return x[0] * x[1]; }},
    {"Div", 2, [](Context c, const Dims& x) { return truncated_quotient(c, x[0], x[1]); }},
    {"Mod", 2, [](Context c, const Dims& x) { return remainder(c, x[0], x[1]); }},
    {"Neg", 1, [](Context, const Dims& x) { return 0 - x[0]; }},
    {"Abs", 1, [](Context, const Dims& x) { return max(x[0], 0 - x[0]); }},
    {"Min", 1, [](Context, const Dims& x) { return least(x); }},
    {"Max", 1, [](Context, const Dims& x) { return greatest(x); }},
    {"Equal", 2, [](Context c, const Dims& x) { return equal(c, x[0], x[1]); }},
    {"Less", 2, [](Context c, const Dims& x) { return less(c, x[0], x[1]); }},
    {"Greater", 2, [](Context c, const Dims& x) { return less(c, x[1], x[0]); }},
    {"LessOrEqual", 2, [](Context c, const Dims& x) { return 1 - less(c, x[1], x[0]); }},
    {"GreaterOrEqual", 2, [](Context c, const Dims& x) { return 1 - less(c, x[0], x[1]); }},
    {"Not", 1, [](Context, const Dims& x) { return 1 - x[0]; }},
    {"And", 2, [](Context, const Dims& x) { return min(x[0], x[1]); }},
    {"Or", 2, [](Context, const Dims& x) { return max(x[0], x[1]); }},
    {"Where", 3, choose},
});

constexpr auto kReductions = std::to_array<Formula>({
    {"ReduceSum", 0,
     [](Context, const Dims& x) { return std::accumulate(x.begin(), x.end(), Dim()); }},
    {"ReduceProd", 0, [](Context, const Dims& x) { return product(x); }},
    {"ReduceMin", 1, [](Context, const Dims& x) { return least(x); }},
    {"ReduceMax", 1, [](Context, const Dims& x) { return greatest(x); }},
});

void combine_contents(const Formula& formula, ShapeContext& context, const Shape& shape) {
  std::optional<Operands> operands = read_operands(context, context.input_count());
  if (!operands || context.input_count() < formula.operands) return;
  for (Tensor& positions : operands->positions) positions = broadcast_to(positions, shape);
  Dims contents;
  for (int64_t i = 0; i < element_count(shape); ++i) {
    Dims values;
    for (const Tensor& positions : operands->positions) {
      values.push_back(operands->table[positions.data<int64_t>()[i]]);
    }
    contents.push_back(formula.apply(context, values));
  }
  context.outputs()[0].contents = std::move(contents);
}

}  // namespace

void infer_contents(const Operator& op, ShapeContext& context) {
  const std::vector<Type>& outputs = context.outputs();
  const auto is_open = [](const Type& type) { return !type.contents && small_shape(type); };
  if (!op.domain.empty() || outputs.empty() || !std::ranges::all_of(outputs, is_open)) return;
  if (std::ranges::count(kMovers, op.op_type)) return move_contents(op, context);

  const Shape shape = *small_shape(outputs[0]);
  const auto formula = std::ranges::find(kElementWise, op.op_type, &Formula::op_type);
  if (formula != kElementWise.end()) return combine_contents(*formula, context, shape);

  const auto reduction = std::ranges::find(kReductions, op.op_type, &Formula::op_type);
  if (reduction == kReductions.end() || element_count(shape) != 1) return;
  const std::optional<Dims> values = context.contents(0);
  if (values && values->size() >= reduction->operands && values->size() <= kMostContents) {
    context.outputs()[0].contents = Dims{reduction->apply(context, *values)};
  }
}

bool has_sound_contents(const Type& type) {
  const std::optional<Shape> shape = type.contents ? small_shape(type) : std::nullopt;
  if (!shape || element_count(*shape) != std::ssize(*type.contents)) return false;
  if (type.element == DataType::kInt64) return true;
  const bool is_signed = type.element == DataType::kInt8 || type.element == DataType::kInt16 ||
                         type.element == DataType::kInt32;
  const int bits = type.element == DataType::kBool ? 1 : bit_width(type.element) - is_signed;
  const int64_t highest = bits == 64 ? kNoUpperBound : (int64_t{1} << bits) - 1;
  const int64_t lowest = is_signed ? -highest - 1 : 0;
  return std::ranges::all_of(*type.contents, [&](const Dim& value) {
    if (value.lower_bound() >= lowest && value.upper_bound() <= highest) return true;
    // TensorFlow's exporters hold every size in int32, so sizes are taken to fit that.
    const auto is_size = [](const DimSymbol& symbol) {
      return symbol.lower_bound >= 0 ? std::optional<int64_t>(kLargeSize) : std::nullopt;
    };
    const std::optional<int64_t> large = value.evaluate(is_size);
    return type.element == DataType::kInt32 && large && *large >= lowest && *large <= highest;
  });
}

}  // namespace onnxquant
