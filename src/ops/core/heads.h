#pragma once

#include <span>
#include <string_view>

#include "onnxquant/ir/attributes.h"
#include "onnxquant/support/function_ref.h"

/// What the attention kernels share. Heads are float32 [batch, heads, sequence, head size].
namespace onnxquant {

/// Throws unless the attribute is positive.
int64_t head_count(const Attributes& attributes, std::string_view name);

/// From and to [batch, sequence, heads * head size].
Tensor unpack_heads(const Tensor& packed, int64_t count);
Tensor pack_heads(const Tensor& heads);

/// Turns one query's products with the keys into the weights of the values, in place.
using Weigh = FunctionRef<void(int64_t batch, int64_t head, int64_t query, std::span<float> row)>;
/// weigh(q * k') * v, where several heads of q may share one of k and v. It checks the shapes.
Tensor mix_values(const Tensor& q, const Tensor& k, const Tensor& v, Weigh weigh);

/// cap * tanh(score / cap), if the cap is positive.
void soft_cap(std::span<float> scores, float cap);

}  // namespace onnxquant
