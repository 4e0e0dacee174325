// Internal header: not installed, and free to change.
#pragma once

#include <span>

#include "onnxquant/calib/statistics.h"

namespace onnxquant {

/// The integers that a range is mapped to.
struct Levels {
  /// Symmetric: zero is the middle level, and the wider side of the range sets the step.
  bool symmetric = false;
  /// 256 for uint8, 255 for symmetric int8.
  int levels = 256;
};

/// The range that a method picks. It contains 0, and on a symmetric grid min is -max. It is {0, 0}
/// for a tensor without values. kAuto is the tuner's business, and means kMinMax here.
Range choose_range(const TensorStatistics& statistics, const RangeOptions& options,
                   const Levels& levels);

/// The mean squared error of rounding and clipping, per element.
struct RangeError {
  double total() const { return rounding + clipping; }

  double rounding = 0;
  double clipping = 0;
};

/// What quantizing to a range would cost, for the values in TensorStatistics::bins().
RangeError expected_error(std::span<const Bin> bins, Range range, const Levels& levels);
/// The signal's power, to set such an error against.
double mean_square(std::span<const Bin> bins);

}  // namespace onnxquant
