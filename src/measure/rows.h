#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "onnxquant/measure/trace.h"

namespace onnxquant {

/// A tensor as a matrix of floats: one of its axes gives the columns, and all others the rows.
struct Rows {
  size_t size() const { return width == 0 ? 0 : values.size() / width; }
  std::span<const float> operator[](size_t row) const {
    return std::span(values).subspan(row * width, width);
  }
  bool has_shape_of(const Rows& other) const {
    return width == other.width && values.size() == other.values.size();
  }
  /// Leaves out rows of another width.
  void append(const Rows& other);
  std::vector<float> column(size_t index) const;

  size_t width = 0;
  std::vector<float> values;
};

/// A probe, or a slice of it, and the axis along which it is read.
struct View {
  struct Slice {
    int axis = 0;
    int64_t begin = 0;
    int64_t end = 0;
  };

  /// No columns if the trace lacks the probe, or the probe lacks these axes.
  Rows read(const Trace& trace) const;
  /// The rows of the first traces, up to a few million values.
  Rows read(std::span<const Trace> traces) const;
  View along(std::optional<int> other_axis) const { return {probe, other_axis, slice}; }

  size_t probe = 0;
  /// Without one, each element is a row.
  std::optional<int> axis;
  std::optional<Slice> slice;
};

/// 0 for no values.
float median(std::vector<float> values);
size_t argmax(std::span<const float> values);
/// The share of the values for which the test holds; 1 for no values.
double share_of(std::span<const float> values, FunctionRef<bool(float)> test);
bool are_probabilities(std::span<const float> values);
/// Whether there are several columns, and each row is probabilities that add up to 1.
bool are_distributions(const Rows& rows);
double mean_of(std::span<const float> values);
double variance_of(std::span<const float> values);

}  // namespace onnxquant
