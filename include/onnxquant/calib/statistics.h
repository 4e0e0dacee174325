// Internal header: not installed, and free to change.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "onnxquant/calib/histogram.h"
#include "onnxquant/calib/range.h"
#include "onnxquant/ir/tensor.h"

namespace onnxquant {

/// A sum in units of 2^-56, so that the order of its terms does not matter.
class FixedSum {
 public:
  /// A term beyond +-2^52 counts as that.
  void add(double term);
  void merge(const FixedSum& other);
  double value() const;
  friend bool operator==(const FixedSum&, const FixedSum&) = default;

  /// The halves of a 128-bit two's complement number.
  uint64_t low = 0;
  uint64_t high = 0;
};

/// The finite values at each index of one axis. NaN and infinity count as 0 here.
struct ChannelStatistics {
  size_t size() const { return min.size(); }
  double mean(size_t channel) const { return sum[channel].value() / elements; }
  double mean_square(size_t channel) const { return square_sum[channel].value() / elements; }
  friend bool operator==(const ChannelStatistics&, const ChannelStatistics&) = default;

  /// 1 around convolutions, -1 before MatMul and Gemm, 0 before a Gemm with transA.
  int axis = 0;
  /// In each channel.
  int64_t elements = 0;
  std::vector<float> min;
  std::vector<float> max;
  /// The runners-up among the extremes of single observations; infinite after only one.
  std::vector<float> second_min;
  std::vector<float> second_max;
  std::vector<FixedSum> sum;
  std::vector<FixedSum> square_sum;
};

/// What calibration saw of one tensor. Merging is exact: order and grouping change nothing.
struct TensorStatistics {
  /// Takes in one tensor of any floating type, and returns the range of its finite values and 0.
  Range add(const Tensor& tensor, std::optional<int> channel_axis = std::nullopt);
  void merge(const TensorStatistics& other);

  /// Whether there was a finite value. If not, the tensor was never reached (`observations` is 0),
  /// was always empty, held only NaN and infinity, or was `unavailable`.
  bool has_values() const { return elements > 0; }
  /// The finite values' extremes, or {0, 0} if there were none.
  Range range() const { return has_values() ? Range{min, max} : Range{}; }
  /// The finite values in ascending order, within range(). Zeros are the bin [0, 0]. The counts
  /// are estimates away from the tails, so they need not add up to `elements`.
  std::vector<Bin> bins() const;
  friend bool operator==(const TensorStatistics&, const TensorStatistics&) = default;

  float min = std::numeric_limits<float>::infinity();
  float max = -std::numeric_limits<float>::infinity();
  /// How often the tensor was computed: once a sample, or once a trip in a loop.
  int64_t observations = 0;
  /// How often it had no elements.
  int64_t empties = 0;
  /// How often it could not be computed, because it depends on a node that cannot run.
  int64_t unavailable = 0;
  /// Finite elements, zeros included.
  int64_t elements = 0;
  int64_t zeros = 0;
  int64_t non_finite = 0;
  Histogram histogram;
  /// Kept for the input of an operator with constant weights, and throughout a convolutional
  /// network, unless the number of channels varies. Check its axis and size before use.
  std::optional<ChannelStatistics> channels;
  bool channels_vary = false;
};

/// What calibration saw of a model, by value name.
struct Statistics {
  /// Null for a tensor that is not observed: see calibrate().
  const TensorStatistics* find(std::string_view name) const;
  void merge(const Statistics& other);
  friend bool operator==(const Statistics&, const Statistics&) = default;

  int64_t samples = 0;
  std::map<std::string, TensorStatistics, std::less<>> tensors;
};

}  // namespace onnxquant
