// ONNX Runtime's Attention, which holds the projection weights, and MultiHeadAttention.
#include <cmath>

#include "core/heads.h"
#include "core/operands.h"
#include "onnxquant/ops/decomposition.h"

namespace onnxquant {
namespace {

/// Each is [batch, heads, sequence, head size]. Keys and values include the past.
struct Heads {
  Value* queries;
  Value* keys;
  Value* values;
};

/// Where an operator has the inputs that act on its scores.
struct ScoreInputs {
  size_t mask;
  size_t bias;
};

Value* swap_axes_1_and_2(NodeBuilder& build, Value* x) {
  return build.op("Transpose", {x}, {{"perm", Shape{0, 2, 1, 3}}});
}

Value* split_heads(NodeBuilder& build, Value* packed) {
  Value* shape = build.integers({0, 0, head_count(build.attributes(), "num_heads"), -1});
  return swap_axes_1_and_2(build, build.op("Reshape", {packed, shape}));
}

Value* after_past(NodeBuilder& build, Value* past, Value* heads) {
  return past ? build.op("Concat", {past, heads}, {{"axis", int64_t{2}}}) : heads;
}

/// For a mask that lists where each row of the batch ends, and then maybe where each starts.
Value* is_within_bounds(NodeBuilder& build, Value* mask, Value* batch, Value* places) {
  Value* bounds = build.cast(mask, DataType::kInt64);
  bounds = build.op("Concat", {bounds, build.op("Sub", {bounds, bounds})}, {{"axis", int64_t{0}}});
  Value* rows = build.range(build.integer(0), batch);
  Value* ends = build.unsqueeze(build.op("Gather", {bounds, rows}), {1, 2, 3});
  Value* starts = build.unsqueeze(build.op("Gather", {bounds, build.add(rows, batch)}), {1, 2, 3});
  return build.op("And",
                  {build.op("GreaterOrEqual", {places, starts}), build.op("Less", {places, ends})});
}

/// Which keys a query may see, in a shape that broadcasts to the scores.
Value* is_visible(NodeBuilder& build, size_t mask_input, Value* keys, Value* places) {
  Value* mask = build.input(mask_input);
  const int64_t rank = build.input_rank(mask_input);
  if (rank == 1) return is_within_bounds(build, mask, build.length(keys, 0), places);
  require<UnsupportedError>(rank == 2 || rank == 3, "the mask has rank ", rank);
  return build.unsqueeze(build.op("Greater", {mask, build.constant(Tensor::scalar<int32_t>(0))}),
                         rank == 2 ? Shape{1, 2} : Shape{1});
}

/// The packed output, [batch, sequence, hidden size].
Value* attend(NodeBuilder& build, const Heads& heads, int64_t head_size, ScoreInputs inputs) {
  const Attributes& attributes = build.attributes();
  const float scale = attributes.get_float("scale", 0);
  Value* keys = build.op("Transpose", {heads.keys}, {{"perm", Shape{0, 1, 3, 2}}});
  Value* scores = build.op("MatMul", {heads.queries, keys});
  scores = build.op("Mul", {scores, build.number(scale != 0 ? scale : 1 / std::sqrt(head_size))});
  scores = build.add(scores, build.optional_input(inputs.bias));
  Value* total = build.length(heads.keys, 2);
  Value* places = build.range(build.integer(0), total);
  if (build.optional_input(inputs.mask)) {
    Value* visible = is_visible(build, inputs.mask, heads.keys, places);
    Value* penalty = build.number(attributes.get_float("mask_filter_value", -10000));
    scores = build.add(scores, build.op("Where", {visible, build.number(0), penalty}));
  }
  if (attributes.get_int("unidirectional", 0)) {
    Value* own_places =
        build.range(build.op("Sub", {total, build.length(heads.queries, 2)}), total);
    Value* is_later = build.op("Greater", {places, build.unsqueeze(own_places, {1})});
    scores =
        build.add(scores, build.op("Where", {is_later, build.number(-INFINITY), build.number(0)}));
  }
  Value* mixed = build.op("MatMul", {build.op("Softmax", {scores}), heads.values});
  return build.op("Reshape", {swap_axes_1_and_2(build, mixed), build.integers({0, 0, -1})});
}

constexpr size_t kPast = 4;

void infer_attention(ShapeContext& context) {
  const Dims input = dims_of_rank(context, 0, 3);
  const Shape sizes = context.attributes().get_ints("qkv_hidden_sizes");
  const Dim hidden = sizes.empty() ? floor_div(dims_of_rank(context, 1, 2)[1], 3) : sizes.back();
  const Dim heads = head_count(context.attributes(), "num_heads");
  Dim total = input[1];
  if (context.has_input(kPast)) {
    const bool is_shared = context.attributes().get_int("past_present_share_buffer", 0);
    total = dims_of_rank(context, kPast, 5)[3] + (is_shared ? 0 : total);
  }
  context.set_output(0, context.input(0).element, Dims{input[0], input[1], hidden});
  context.set_output(1, context.input(0).element,
                     Dims{2, input[0], heads, total, floor_div(hidden, heads)});
}

void build_attention(NodeBuilder& build) {
  for (const std::string_view name : {"do_rotary", "past_present_share_buffer"}) {
    require<UnsupportedError>(!build.attributes().get_int(name, 0), name, " is set");
  }
  const int64_t width = build.input_dim(1, 1);
  const Shape sizes = build.attributes().get_ints("qkv_hidden_sizes", Shape(3, width / 3));
  require(sizes.size() == 3, "qkv_hidden_sizes must have 3 elements");
  Value* packed =
      build.add(build.main_op("MatMul", {build.input(0), build.input(1)}), build.optional_input(2));
  Value* queries = build.op("Split", {packed, build.integers(sizes)}, {{"axis", int64_t{2}}});
  Value* keys = &queries->producer()->add_output(queries->name());
  Value* values = &queries->producer()->add_output(queries->name());
  const auto with_past = [&](int64_t part, Value* fresh) {
    Value* past = build.optional_input(kPast);
    if (past) past = build.op("Gather", {past, build.integer(part)});
    return after_past(build, past, split_heads(build, fresh));
  };
  const Heads heads{split_heads(build, queries), with_past(0, keys), with_past(1, values)};
  build.set_output(
      0, attend(build, heads, sizes[0] / head_count(build.attributes(), "num_heads"), {3, 5}));
  if (!build.wants_output(1)) return;
  build.set_output(
      1, build.op("Concat", {build.unsqueeze(heads.keys, {0}), build.unsqueeze(heads.values, {0})},
                  {{"axis", int64_t{0}}}));
}

constexpr size_t kPastKey = 6;

void infer_multi_head_attention(ShapeContext& context) {
  const DataType type = context.input(0).element;
  const Dims queries = dims_of_rank(context, 0, 3);
  const Dim heads = head_count(context.attributes(), "num_heads");
  context.set_output(0, type, Dims{queries[0], queries[1], context.unknown_dim()});
  for (const size_t index : {1, 2}) {
    const Dims* given = context.shape(index);
    context.set_output(index, type, std::nullopt);
    if (!given || context.has_input(kPastKey + 2)) continue;
    Dims dims = given->size() == 3
                    ? Dims{(*given)[0], heads, (*given)[1], floor_div((*given)[2], heads)}
                    : dims_of_rank(context, index, 4);
    if (context.has_input(kPastKey)) dims[2] = dims[2] + dims_of_rank(context, kPastKey, 4)[2];
    context.set_output(index, type, dims);
    if (index == 2) context.set_output(0, type, Dims{queries[0], queries[1], heads * dims[3]});
  }
}

void build_multi_head_attention(NodeBuilder& build) {
  require<UnsupportedError>(build.input_rank(0) == 3 && build.optional_input(2),
                            "the inputs are packed");
  require<UnsupportedError>(!build.optional_input(kPastKey + 2), "the past shares a buffer");
  const int64_t hidden = build.input_dim(0, 2);
  const auto heads_of = [&](int64_t index) {
    Value* x = build.input(index);
    // Keys and values that are split already, as in cross attention, have had their bias.
    if (build.input_rank(index) == 4) return x;
    if (Value* bias = build.optional_input(3)) {
      const int64_t third = std::min(hidden, build.input_dim(3, 0) / 2);
      x = build.add(
          x, build.slice(bias, 0, index * third, index < 2 ? (index + 1) * third : INT64_MAX));
    }
    return split_heads(build, x);
  };
  const Heads heads{heads_of(0), after_past(build, build.optional_input(kPastKey), heads_of(1)),
                    after_past(build, build.optional_input(kPastKey + 1), heads_of(2))};
  build.set_output(
      0, attend(build, heads, hidden / head_count(build.attributes(), "num_heads"), {4, 5}));
  build.set_output(1, build.op("Identity", {heads.keys}));
  build.set_output(2, build.op("Identity", {heads.values}));
}

const DecomposedFamily kFamily{
    {kMicrosoftDomain, "Attention", build_attention, kOldestOpset, true, infer_attention},
    {kMicrosoftDomain, "MultiHeadAttention", build_multi_head_attention, kOldestOpset, false,
     infer_multi_head_attention},
};

}  // namespace
}  // namespace onnxquant
