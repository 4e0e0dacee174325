// Shape rules for the standard operators of transformers, which run by their function bodies.
#include "operands.h"

namespace onnxquant {
namespace {

Dim head_count(const Attributes& attributes, std::string_view name) {
  const int64_t count = attributes.get_int(name);
  require(count > 0, name, " must be positive");
  return count;
}

/// [batch, heads, sequence, head size], for an input that has this form or has its heads packed.
Dims split_heads(ShapeContext& context, size_t index, size_t rank, std::string_view attribute) {
  if (rank != 3) return dims_of_rank(context, index, 4);
  const Dims packed = dims_of_rank(context, index, 3);
  const Dim heads = head_count(context.attributes(), attribute);
  return {packed[0], heads, packed[1], floor_div(packed[2], heads)};
}

void infer_attention(ShapeContext& context) {
  constexpr size_t kPastKey = 4;
  const DataType type = context.input(0).element, value_type = context.input(2).element;
  if (!context.shape(0)) {
    for (size_t i = 0; i < context.output_count(); ++i)
      context.set_output(i, i == 2 ? value_type : type, std::nullopt);
    return;
  }
  const size_t rank = context.shape(0)->size();
  const Dims q = split_heads(context, 0, rank, "q_num_heads");
  const Dims k = split_heads(context, 1, rank, "kv_num_heads");
  const Dims v = split_heads(context, 2, rank, "kv_num_heads");
  const Dim total =
      context.has_input(kPastKey) ? dims_of_rank(context, kPastKey, 4)[2] + k[2] : k[2];
  context.set_output(0, type,
                     rank == 3 ? Dims{q[0], q[2], q[1] * v[3]} : Dims{q[0], q[1], q[2], v[3]});
  context.set_output(1, type, Dims{k[0], k[1], total, k[3]});
  context.set_output(2, value_type, Dims{v[0], v[1], total, v[3]});
  context.set_output(3, type, Dims{q[0], q[1], q[2], total});
}

void infer_linear_attention(ShapeContext& context) {
  constexpr size_t kPastState = 3;
  const Dims q = split_heads(context, 0, 3, "q_num_heads");
  const Dims v = split_heads(context, 2, 3, "kv_num_heads");
  context.set_output(0, context.input(0).element, Dims{q[0], q[2], q[1] * v[3]});
  context.set_output(1, context.input(context.has_input(kPastState) ? kPastState : 0).element,
                     Dims{q[0], v[1], q[3], v[3]});
}

void infer_causal_conv(ShapeContext& context) {
  const Dims input = dims_of_rank(context, 0, 3);
  context.set_output(0, context.input(0).element, input);
  context.set_output(1, context.input(0).element,
                     Dims{input[0], input[1], dims_of_rank(context, 1, 3)[2] - 1});
}

const OperatorFamily kFamily{
    {"Attention", infer_attention},
    {"LinearAttention", infer_linear_attention},
    {"CausalConvWithState", infer_causal_conv},
    {"RotaryEmbedding", infer_like_input},
};

}  // namespace
}  // namespace onnxquant
