#pragma once

#include <complex>
#include <cstdint>
#include <vector>

namespace onnxquant {

using Complex = std::complex<double>;

/// The forward discrete Fourier transform for one length, which need not be a power of two.
class FourierTransform {
 public:
  explicit FourierTransform(int64_t length);
  /// Takes and leaves `length` values.
  void apply(std::vector<Complex>& values) const;

 private:
  void apply_radix_two(std::vector<Complex>& values) const;

  std::vector<Complex> twiddles_;
  /// For Bluestein's algorithm; empty if the length is a power of two.
  std::vector<Complex> chirp_;
  std::vector<Complex> chirp_spectrum_;
};

}  // namespace onnxquant
