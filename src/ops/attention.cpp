// Attention and RotaryEmbedding. Attention has a kernel because libonnx's function body
// lacks sliding windows and turns a fully masked row into NaN.
#include <algorithm>
#include <cmath>

#include "core/heads.h"
#include "core/operands.h"
#include "onnxquant/compute/vector.h"
#include "onnxquant/ops/strides.h"

namespace onnxquant {
namespace {

enum Input : size_t { kQueries, kKeys, kValues, kMask, kPastKey, kPastValue, kValidLengths };

/// [batch, heads, sequence, head size], for an input that has this form or has its heads packed.
Dims split_heads(ShapeContext& context, size_t index, size_t rank, std::string_view attribute) {
  if (rank != 3) return dims_of_rank(context, index, 4);
  const Dims packed = dims_of_rank(context, index, 3);
  const Dim heads = head_count(context.attributes(), attribute);
  return {packed[0], heads, packed[1], floor_div(packed[2], heads)};
}

void infer_attention(ShapeContext& context) {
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

Tensor split_heads(const KernelContext& context, size_t index, std::string_view attribute) {
  const Tensor& x = context.input(index);
  require_rank(x, context.input(kQueries).rank() == 3 ? 3 : 4, "each of Q, K and V");
  return x.rank() == 4 ? x : unpack_heads(x, head_count(context.attributes(), attribute));
}

Tensor after_past(const KernelContext& context, size_t past_input, const Tensor& heads) {
  return context.has_input(past_input) ? concatenate({context.input(past_input), heads}, 2) : heads;
}

/// Turns a query's products with the keys into the weights of the values.
class Weighting {
 public:
  /// `scores` is the shape [batch, heads, queries, keys].
  Weighting(const KernelContext& context, const Shape& scores, int64_t head_size);
  /// `shown` receives the stage that qk_matmul_output_mode names, unless it is null.
  void apply(int64_t batch, int64_t head, int64_t query, std::span<float> row, float* shown) const;

 private:
  /// The keys [first, second) that are left by padding, causality and the window.
  std::pair<int64_t, int64_t> visible_keys(int64_t batch, int64_t query, int64_t keys) const;

  float scale_, softcap_;
  int64_t shown_stage_, left_window_, right_window_, queries_, past_;
  std::vector<int64_t> valid_lengths_;
  Tensor bias_;
  Shape bias_strides_;
};

Weighting::Weighting(const KernelContext& context, const Shape& scores, int64_t head_size)
    : scale_(context.attributes().get_float("scale", 1 / std::sqrt(head_size))),
      softcap_(context.attributes().get_float("softcap", 0)),
      shown_stage_(context.attributes().get_int("qk_matmul_output_mode", 0)),
      left_window_(context.attributes().get_int("left_window_size", -1)),
      right_window_(context.attributes().get_int("right_window_size", -1)),
      queries_(scores[2]),
      past_(context.has_input(kPastKey) ? context.input(kPastKey).dim(2) : 0) {
  require(shown_stage_ >= 0 && shown_stage_ <= 3, "unknown qk_matmul_output_mode ", shown_stage_);
  if (context.attributes().get_int("is_causal", 0)) right_window_ = 0;
  if (context.has_input(kValidLengths)) {
    require_shape(context.input(kValidLengths), {scores[0]}, "nonpad_kv_seqlen");
    valid_lengths_ = context.input(kValidLengths).to_ints();
    for (int64_t& length : valid_lengths_) length = std::clamp<int64_t>(length, 0, scores[3]);
  }
  if (!context.has_input(kMask)) return;
  const Tensor& mask = context.input(kMask);
  bias_ = mask.cast(DataType::kFloat);
  if (mask.type() == DataType::kBool) {
    for (float& value : bias_.mutable_values<float>()) value = value != 0 ? 0 : -INFINITY;
  }
  require(mask.dim(-1) <= scores[3], "the mask has shape ", mask.shape(), ", but there are ",
          scores[3], " keys");
  bias_strides_ = broadcast_strides(mask.shape(), {scores[0], scores[1], scores[2], mask.dim(-1)});
}

std::pair<int64_t, int64_t> Weighting::visible_keys(int64_t batch, int64_t query,
                                                    int64_t keys) const {
  int64_t begin = 0, end = valid_lengths_.empty() ? keys : valid_lengths_[batch];
  const int64_t place = query + (valid_lengths_.empty() ? past_ : end - queries_);
  if (bias_.is_defined()) end = std::min(end, bias_.dim(-1));
  if (left_window_ >= 0 && left_window_ < place) begin = place - left_window_;
  if (right_window_ >= 0 && right_window_ < end - place)
    end = std::max<int64_t>(place + right_window_ + 1, 0);
  return {std::min(begin, end), end};
}

void Weighting::apply(int64_t batch, int64_t head, int64_t query, std::span<float> row,
                      float* shown) const {
  const auto finish_stage = [&](int stage) {
    if (shown && stage == shown_stage_) std::ranges::copy(row, shown);
  };
  compute::rescale(row, 0, scale_, 0, row.data());
  finish_stage(0);
  soft_cap(row, softcap_);
  finish_stage(1);
  const auto [begin, end] = visible_keys(batch, query, row.size());
  std::ranges::fill(row.first(begin), -INFINITY);
  std::ranges::fill(row.subspan(end), -INFINITY);
  if (bias_.is_defined() && begin < end) {
    const float* bias = bias_.data<float>() + batch * bias_strides_[0] + head * bias_strides_[1] +
                        query * bias_strides_[2];
    compute::combine(compute::Binary::kAdd, &row[begin], 1, bias + begin, 1, &row[begin],
                     end - begin);
  }
  finish_stage(2);
  if (std::ranges::all_of(row, [](float score) { return score == -INFINITY; })) {
    std::ranges::fill(row, 0);
  } else {
    compute::softmax(row, row.data());
  }
  finish_stage(3);
}

void run_attention(KernelContext& context) {
  const Tensor q = split_heads(context, kQueries, "q_num_heads");
  const Tensor k = after_past(context, kPastKey, split_heads(context, kKeys, "kv_num_heads"));
  const Tensor v = after_past(context, kPastValue, split_heads(context, kValues, "kv_num_heads"));
  const Shape scores{q.dim(0), q.dim(1), q.dim(2), k.dim(2)};
  const Weighting weighting(context, scores, q.dim(3));
  float* shown = context.wants_output(3)
                     ? context.make_output(3, DataType::kFloat, scores).mutable_data<float>()
                     : nullptr;
  const Tensor y =
      mix_values(q, k, v, [&](int64_t batch, int64_t head, int64_t query, std::span<float> row) {
        const int64_t offset = ((batch * scores[1] + head) * scores[2] + query) * scores[3];
        weighting.apply(batch, head, query, row, shown ? shown + offset : nullptr);
      });
  context.set_output(0, context.input(kQueries).rank() == 3 ? pack_heads(y) : y);
  context.set_output(1, k);
  context.set_output(2, v);
}

const OperatorFamily kFamily{
    {"Attention", infer_attention, run_attention, Role::kFloatOnly, Precision::kFloat},
    {"RotaryEmbedding", infer_like_input},
};

}  // namespace
}  // namespace onnxquant
