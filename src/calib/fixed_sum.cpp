#include <algorithm>
#include <cmath>

#include "onnxquant/calib/statistics.h"

namespace onnxquant {

void FixedSum::add(double term) {
  constexpr double kLimit = 0x1p52;
  // Sums of huge floats overflow, and may then cancel to NaN.
  const double scaled = std::isnan(term) ? 0 : std::clamp(term, -kLimit, kLimit) * 0x1p-6;
  const auto whole = static_cast<int64_t>(scaled);
  const auto part = static_cast<int64_t>((scaled - static_cast<double>(whole)) * 0x1p62);
  merge({static_cast<uint64_t>(whole) << 62, static_cast<uint64_t>(whole >> 2)});
  merge({static_cast<uint64_t>(part), static_cast<uint64_t>(part >> 63)});
}

void FixedSum::merge(const FixedSum& other) {
  const uint64_t sum = low + other.low;
  high += other.high + (sum < low);
  low = sum;
}

double FixedSum::value() const {
  // The low half is read as signed, so that a small negative sum does not cancel away.
  const auto whole = static_cast<int64_t>(high + (low >> 63));
  return static_cast<double>(whole) * 0x1p8 +
         static_cast<double>(static_cast<int64_t>(low)) * 0x1p-56;
}

}  // namespace onnxquant
