#include "fourier_transform.h"

#include <bit>
#include <numbers>

#include "onnxquant/support/error.h"
#include "onnxquant/support/limits.h"

namespace onnxquant {

FourierTransform::FourierTransform(int64_t length) {
  require(length > 0 && length <= limits::kTransformLength,
          "the length of a transform must be from 1 to ", limits::kTransformLength, ", but is ",
          length);
  const bool is_direct = std::has_single_bit<uint64_t>(length);
  const int64_t padded = is_direct ? length : std::bit_ceil<uint64_t>(2 * length - 1);
  for (int64_t i = 0; i < padded / 2; ++i) {
    twiddles_.push_back(std::polar(1.0, -2 * std::numbers::pi * i / padded));
  }
  if (is_direct) return;
  chirp_spectrum_.resize(padded);
  for (int64_t i = 0; i < length; ++i) {
    chirp_.push_back(std::polar(1.0, -std::numbers::pi * (i * i % (2 * length)) / length));
    chirp_spectrum_[i] = chirp_spectrum_[(padded - i) % padded] = std::conj(chirp_[i]);
  }
  apply_radix_two(chirp_spectrum_);
}

void FourierTransform::apply_radix_two(std::vector<Complex>& values) const {
  const size_t size = values.size();
  for (size_t i = 1, mirrored = 0; i < size; ++i) {
    size_t bit = size / 2;
    for (; mirrored & bit; bit /= 2) mirrored ^= bit;
    mirrored ^= bit;
    if (i < mirrored) std::swap(values[i], values[mirrored]);
  }
  for (size_t half = 1; half < size; half *= 2) {
    const size_t step = size / (2 * half);
    for (size_t start = 0; start < size; start += 2 * half) {
      for (size_t i = 0; i < half; ++i) {
        const Complex odd = values[start + half + i] * twiddles_[i * step];
        values[start + half + i] = values[start + i] - odd;
        values[start + i] += odd;
      }
    }
  }
}

void FourierTransform::apply(std::vector<Complex>& values) const {
  if (chirp_.empty()) return apply_radix_two(values);
  const size_t padded = chirp_spectrum_.size();
  for (size_t i = 0; i < chirp_.size(); ++i) values[i] *= chirp_[i];
  values.resize(padded);
  apply_radix_two(values);
  // A forward transform between two conjugations is the inverse one.
  for (size_t i = 0; i < padded; ++i) values[i] = std::conj(values[i] * chirp_spectrum_[i]);
  apply_radix_two(values);
  values.resize(chirp_.size());
  for (size_t i = 0; i < chirp_.size(); ++i) {
    values[i] = std::conj(values[i]) * chirp_[i] / static_cast<double>(padded);
  }
}

}  // namespace onnxquant
