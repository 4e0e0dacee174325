// Polyphase layout: a row is dealt into one phase for each remainder modulo the stride, which turns
// a strided window into windows of stride 1. Vector loads then need neither gathers nor tests for
// edges.
#include "padded_plane.h"

#include <algorithm>
#include <numeric>

namespace onnxquant::compute {
namespace {

/// index * step + offset for each index below `count` and each offset.
std::vector<int64_t> repeated(const std::vector<int64_t>& offsets, int64_t count, int64_t step) {
  std::vector<int64_t> all;
  all.reserve(offsets.size() * count);
  for (int64_t index = 0; index < count; ++index) {
    for (const int64_t offset : offsets) all.push_back(index * step + offset);
  }
  return all;
}

}  // namespace

PaddedPlane::PaddedPlane(const Window& window)
    : step_(window.strides.back()), row_length_(window.output.back()) {
  lay_out_last_axis(window);
  for (size_t axis = window.input.size() - 1; axis-- > 0;) add_outer_axis(window, axis);
}

void PaddedPlane::lay_out_last_axis(const Window& window) {
  const int64_t kernel = window.kernel.back();
  const int64_t dilation = window.dilations.back();
  const int64_t width = row_length_ + (kernel - 1) * dilation / step_;
  // The taps' remainders repeat with this period.
  const int64_t phases = std::min(kernel, step_ / std::gcd(step_, dilation));
  size_ = phases * width;
  for (int64_t tap = 0; tap < kernel; ++tap) {
    taps_.push_back(tap % phases * width + tap * dilation / step_);
  }
  for (int64_t phase = 0; phase < phases; ++phase) {
    const int64_t shift = phase * dilation % step_ - window.pads_before.back();
    const int64_t begin = shift >= 0 ? 0 : divide_up(-shift, step_);
    const int64_t end = std::min(width, divide_up(window.input.back() - shift, step_));
    if (begin < end) copies_.push_back({begin * step_ + shift, phase * width + begin, end - begin});
  }
}

void PaddedPlane::add_outer_axis(const Window& window, size_t axis) {
  const int64_t kernel = window.kernel[axis];
  const int64_t outputs = window.output[axis];
  // With one tap, what the stride skips is left out.
  const int64_t skip = kernel == 1 ? window.strides[axis] : 1;
  const int64_t stride = window.strides[axis] / skip;
  const int64_t length = (outputs - 1) * stride + (kernel - 1) * window.dilations[axis] + 1;
  const int64_t inner_inputs = element_count(std::span(window.input).subspan(axis + 1));

  std::vector<Piece> copies;
  copies.reserve(copies_.size() * length);
  for (int64_t index = 0; index < length; ++index) {
    const int64_t source = index * skip - window.pads_before[axis];
    if (source < 0 || source >= window.input[axis]) continue;
    for (const auto [from, to, count] : copies_) {
      copies.push_back({source * inner_inputs + from, index * size_ + to, count});
    }
  }
  copies_ = std::move(copies);
  taps_ = repeated(taps_, kernel, window.dilations[axis] * size_);
  if (row_offsets_.size() == 1 && row_length_ == stride * size_) {
    row_length_ *= outputs;
  } else {
    row_offsets_ = repeated(row_offsets_, outputs, stride * size_);
  }
  size_ *= length;
}

void PaddedPlane::copy(const float* x, float* padded) const {
  kernels().copy_pieces(copies_, step_, x, padded);
}

void PaddedPlane::add_pieces(int64_t first, int64_t count, std::vector<Piece>& pieces) const {
  const int64_t lanes = kernels().lanes;
  int64_t row = first / row_length_;
  int64_t column = first % row_length_;
  for (int64_t done = 0; done < count;) {
    const int64_t length = std::min({lanes, row_length_ - column, count - done});
    pieces.push_back({row_offsets_[row] + column, done, length});
    done += length;
    column += length;
    if (column < row_length_) continue;
    column = 0;
    ++row;
  }
}

bool pads_modestly(const Window& window) {
  double padded = 1;
  for (size_t axis = 0; axis < window.input.size(); ++axis) {
    padded *= static_cast<double>(window.output[axis] - 1) * window.strides[axis] +
              static_cast<double>(window.kernel[axis] - 1) * window.dilations[axis] + 1;
  }
  return padded <= 16.0 * element_count(window.input) + 16384;
}

}  // namespace onnxquant::compute
