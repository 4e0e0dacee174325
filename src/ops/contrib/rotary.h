#pragma once

#include <vector>

#include "onnxquant/ir/tensor.h"

namespace onnxquant {

/// Rotary position embedding (RoPE): pairs of a head's elements turn by angles that grow with the
/// token's position. The tables are [positions, pairs], and elements past those pairs stay.
struct Rotation {
  Tensor cosines;
  Tensor sines;
  /// Whether a pair is two neighbours, and not one element from each half.
  bool is_interleaved;

  /// For float32 [batch, heads, sequence, head size], and a position for each [batch, sequence].
  Tensor apply(const Tensor& heads, const std::vector<int64_t>& positions) const;
};

/// Positions for [batch, sequence] that count up from each of `starts`.
std::vector<int64_t> count_from(const std::vector<int64_t>& starts, int64_t sequence);

}  // namespace onnxquant
