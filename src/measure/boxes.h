#pragma once

#include <vector>

#include "study.h"
#include "task.h"

namespace onnxquant {

/// A detector's outputs side by side, with a row for each box. A raw head may have one table for
/// each level of its pyramid.
struct BoxTable {
  /// Columns of which the greatest counts. A box's score is the product over the factors.
  struct Factor {
    enum class Scale { kProbability, kSigmoid, kSoftmax };

    size_t begin = 0;
    size_t end = 0;
    Scale scale = Scale::kProbability;
    /// The column that means "no object".
    std::optional<size_t> background;
  };
  enum class Geometry {
    kCorners,
    kCentreAndSize,
    /// Offsets from anchors that only the user's code knows.
    kEncoded,
  };

  /// No columns if the views do not have one number of rows.
  Rows read(const Trace& trace) const;

  std::vector<View> views;
  /// How many boxes one row of the views holds.
  size_t anchors = 1;
  size_t width = 0;
  /// The first of four columns.
  size_t box = 0;
  Geometry geometry = Geometry::kEncoded;
  std::vector<Factor> factors;
  std::vector<size_t> labels;
  /// What else belongs to a box, such as key points, and its encoded place.
  std::vector<size_t> others;
  /// Whether the model has chosen the rows itself, by NMS or TopK.
  bool is_selected = false;
};

/// The tables among these probes. If the user insists, they need not look like a trained head's.
std::vector<BoxTable> find_box_tables(const Study& study, const std::vector<size_t>& probes,
                                      bool insists);

TaskPointer make_boxes(std::vector<BoxTable> tables, std::span<const Trace> studied);

}  // namespace onnxquant
