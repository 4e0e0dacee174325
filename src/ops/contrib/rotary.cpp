// ONNX Runtime's RotaryEmbedding, whose inputs and defaults are not those of the standard one, and
// MRotaryEmbedding, in which a token has a position in time, height and width.
#include "rotary.h"

#include <algorithm>

#include "core/heads.h"
#include "core/index_offsets.h"
#include "core/numbers.h"
#include "core/operands.h"
#include "onnxquant/ops/arithmetic.h"

namespace onnxquant {
namespace {

enum Input : size_t { kInput, kPositions, kCosines, kSines, kInputCount };

/// Sets the output to `rotate` of the input's heads.
void rotate_input(KernelContext& context, FunctionRef<Tensor(Rotation&, const Tensor&)> rotate) {
  const Attributes& attributes = context.attributes();
  Rotation rotation{context.input(kCosines), context.input(kSines),
                    attributes.get_int("interleaved", 0) == 1};
  const Tensor& x = context.input(kInput);
  require(rotation.cosines.size() > 0, "cos_cache is empty");
  const int64_t turned = 2 * rotation.cosines.dim(1), count = attributes.get_int("num_heads", 0);
  const Tensor heads =
      x.rank() == 4 ? x
                    : unpack_heads(x, count > 0 ? count : std::max<int64_t>(x.dim(-1) / turned, 1));
  const int64_t stated = attributes.get_int("rotary_embedding_dim", 0);
  require<UnsupportedError>(turned == (stated > 0 ? stated : heads.dim(3)),
                            "cos_cache is not half as wide as what is rotated");
  const Tensor y = rotate(rotation, heads);
  context.set_output(0, x.rank() == 4 ? y : pack_heads(y));
}

void run_rotary_embedding(KernelContext& context) {
  // ONNX Runtime accepts a scale, and ignores it.
  require_known_form(context.node(), kInputCount,
                     {"interleaved", "num_heads", "rotary_embedding_dim", "scale"},
                     {{"is_packed_batching", int64_t{0}}});
  rotate_input(context, [&](const Rotation& rotation, const Tensor& heads) {
    const Tensor& ids = context.input(kPositions);
    if (ids.size() == 1)
      return rotation.apply(heads,
                            count_from(std::vector(heads.dim(0), ids.to_int()), heads.dim(2)));
    require_shape(ids, {heads.dim(0), heads.dim(2)}, "position_ids");
    return rotation.apply(heads, ids.to_ints());
  });
}

/// Which of a token's three positions turns a pair.
int64_t stream_of(int64_t pair, const Shape& sections, bool takes_turns) {
  if (takes_turns) return pair / 3 < sections[pair % 3] ? pair % 3 : 0;
  return pair < sections[0] ? 0 : pair - sections[0] < sections[1] ? 1 : 2;
}

void run_multimodal_rotary_embedding(KernelContext& context) {
  require_known_form(context.node(), kInputCount,
                     {"interleaved", "num_heads", "rotary_embedding_dim", "scale", "mrope_section",
                      "mrope_layout"},
                     {{"is_packed_batching", int64_t{0}}});
  const Shape sections = context.attributes().get_ints("mrope_section");
  require(sections.size() == 3 && std::ranges::min(sections) >= 0, "mrope_section must be 3 sizes");
  const int64_t layout = context.attributes().get_int("mrope_layout", 0);
  require<UnsupportedError>(layout == 0 || layout == 1, "unknown mrope_layout ", layout);
  const Tensor scale = Tensor::scalar(context.attributes().get_float("scale", 1));
  rotate_input(context, [&](Rotation& rotation, const Tensor& heads) {
    require_shape(context.input(kPositions), {3, heads.dim(0), heads.dim(2)}, "position_ids");
    const std::vector<int64_t> ids = context.input(kPositions).to_ints();
    const int64_t tokens = ids.size() / 3, pairs = rotation.cosines.dim(1);
    // Each token gets a row of its own in new tables.
    std::vector<int64_t> cells;
    for (int64_t i = 0; i < tokens * pairs; ++i) {
      const int64_t position = ids[stream_of(i % pairs, sections, layout) * tokens + i / pairs];
      cells.push_back(checked_index(position, rotation.cosines.dim(0)) * pairs + i % pairs);
    }
    for (Tensor* table : {&rotation.cosines, &rotation.sines}) {
      *table = combine(compute::Binary::kMul,
                       take(table->reshaped({table->size()}), 0, cells, {tokens, pairs}), scale);
    }
    return rotation.apply(heads, count_from({0}, tokens));
  });
}

const OperatorFamily kFamily{
    {"RotaryEmbedding", infer_like_input, run_rotary_embedding, Role::kFloatOnly, Precision::kFloat,
     kMicrosoftDomain},
    {"MRotaryEmbedding", infer_like_input, run_multimodal_rotary_embedding, Role::kFloatOnly,
     Precision::kFloat, kMicrosoftDomain},
};

}  // namespace

Tensor Rotation::apply(const Tensor& heads, const std::vector<int64_t>& positions) const {
  require_rank(cosines, 2, "cos_cache");
  require_shape(sines, cosines.shape(), "sin_cache");
  const int64_t sequence = heads.dim(2), size = heads.dim(3), pairs = cosines.dim(1);
  require(pairs <= size / 2, "cos_cache is too wide for heads of size ", size);
  const int64_t step = is_interleaved ? 2 : 1, partner = is_interleaved ? 1 : pairs;
  Tensor result = heads.clone();
  for (int64_t row = 0; row * size < heads.size(); ++row) {
    const int64_t position = positions[row / sequence / heads.dim(1) * sequence + row % sequence];
    require(position >= 0 && position < cosines.dim(0), "position ", position,
            " is outside cos_cache, which has ", cosines.dim(0), " rows");
    const float* cosine = cosines.data<float>() + position * pairs;
    const float* sine = sines.data<float>() + position * pairs;
    float* pair = result.mutable_data<float>() + row * size;
    for (int64_t i = 0; i < pairs; ++i, pair += step) {
      const float first = pair[0], second = pair[partner];
      pair[0] = first * cosine[i] - second * sine[i];
      pair[partner] = second * cosine[i] + first * sine[i];
    }
  }
  return result;
}

std::vector<int64_t> count_from(const std::vector<int64_t>& starts, int64_t sequence) {
  std::vector<int64_t> positions;
  for (const int64_t start : starts) {
    for (int64_t i = 0; i < sequence; ++i) positions.push_back(wrapping(start) + i);
  }
  return positions;
}

}  // namespace onnxquant
