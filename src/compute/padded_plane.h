#pragma once

#include <vector>

#include "kernels.h"

namespace onnxquant::compute {

/// A layout for one channel of a window's input in which each tap of neighbouring outputs reads
/// neighbouring floats, with no test for edges. The padding is written out, and a row is split by
/// the remainders of its positions modulo the stride.
class PaddedPlane {
 public:
  explicit PaddedPlane(const Window& window);

  int64_t size() const { return size_; }
  /// Writes all but the padding.
  void copy(const float* x, float* padded) const;
  /// An output reads its own offset plus each of these.
  const std::vector<int64_t>& taps() const { return taps_; }
  /// Appends pieces of at most one vector for `count` outputs from `first` on. Their `to` counts
  /// from there.
  void add_pieces(int64_t first, int64_t count, std::vector<Piece>& pieces) const;

 private:
  void lay_out_last_axis(const Window& window);
  void add_outer_axis(const Window& window, size_t axis);

  int64_t size_ = 0;
  int64_t step_;
  std::vector<Piece> copies_;
  std::vector<int64_t> taps_;
  /// Outputs come in rows that read neighbouring floats.
  int64_t row_length_;
  std::vector<int64_t> row_offsets_ = {0};
};

}  // namespace onnxquant::compute
