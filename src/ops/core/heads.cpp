#include "heads.h"

#include "onnxquant/compute/gemm.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/support/parallel.h"
#include "operands.h"

namespace onnxquant {

int64_t head_count(const Attributes& attributes, std::string_view name) {
  const int64_t count = attributes.get_int(name);
  require(count > 0, name, " must be positive");
  return count;
}

Tensor unpack_heads(const Tensor& packed, int64_t count) {
  require_rank(packed, 3, "an input with packed heads");
  return transpose(packed.reshaped({packed.dim(0), packed.dim(1), count, packed.dim(2) / count}),
                   {0, 2, 1, 3});
}

Tensor pack_heads(const Tensor& heads) {
  return transpose(heads, {0, 2, 1, 3})
      .reshaped({heads.dim(0), heads.dim(2), heads.dim(1) * heads.dim(3)});
}

Tensor mix_values(const Tensor& q, const Tensor& k, const Tensor& v, Weigh weigh) {
  const int64_t batch = q.dim(0), heads = q.dim(1), queries = q.dim(2), depth = q.dim(3);
  const int64_t key_heads = k.dim(1), keys = k.dim(2), width = v.dim(3);
  require_shape(k, {batch, key_heads, keys, depth}, "K");
  require_shape(v, {batch, key_heads, keys, width}, "V");
  require(key_heads > 0 && heads % key_heads == 0, heads, " heads cannot share ", key_heads);
  require(depth > 0 && width > 0, "the heads are empty");
  Tensor y = Tensor::zeros(DataType::kFloat, {batch, heads, queries, width});
  parallel_for_each(queries > 0 && keys > 0 ? batch * heads : 0, [&](int64_t head) {
    const int64_t key_head = head / (heads / key_heads);
    Tensor scores = Tensor::uninitialized(DataType::kFloat, {queries, keys});
    compute::gemm(queries, keys, depth, {q.data<float>() + head * queries * depth, depth},
                  {k.data<float>() + key_head * keys * depth, depth, true},
                  scores.mutable_data<float>(), keys);
    for (int64_t i = 0; i < queries; ++i) {
      weigh(head / heads, head % heads, i, scores.mutable_values<float>().subspan(i * keys, keys));
    }
    compute::gemm(queries, width, keys, {scores.data<float>(), keys},
                  {v.data<float>() + key_head * keys * width, width},
                  y.mutable_data<float>() + head * queries * width, width);
  });
  return y;
}

void soft_cap(std::span<float> scores, float cap) {
  if (!(cap > 0)) return;
  compute::rescale(scores, 0, 1 / cap, 0, scores.data());
  compute::apply(compute::Unary::kTanh, scores, scores.data());
  compute::rescale(scores, 0, cap, 0, scores.data());
}

}  // namespace onnxquant
