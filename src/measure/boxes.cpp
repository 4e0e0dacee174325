// Detections agree by their F1 score: boxes of one class that overlap by half are matched. The
// user's threshold is unknown, so F1 is pooled over all the usual ones, which also makes it smooth:
// a box counts by the share of thresholds that it passes.
#include "boxes.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace onnxquant {
namespace {

constexpr double kLowestThreshold = 0.2;
constexpr double kHighestThreshold = 0.7;
/// A fainter box is not even a match for another.
constexpr double kFaintest = 0.05;
constexpr size_t kMostBoxes = 1000;
constexpr double kSuppressedOverlap = 0.45;
constexpr double kMatchedOverlap = 0.5;
/// The loss for each unit of deviation in the logits, where scores spread over all thresholds.
constexpr double kUsualSlope = 0.25;
constexpr double kMeanOfHalfBell = 0.8;

double confidence(double score) {
  return std::clamp((score - kLowestThreshold) / (kHighestThreshold - kLowestThreshold), 0.0, 1.0);
}

struct Box {
  double score = 1;
  /// Its class, and whatever else must be equal for a match.
  double label = 0;
  std::array<double, 4> corners{};
};

Box decode(const BoxTable& table, std::span<const float> row) {
  using enum BoxTable::Factor::Scale;
  constexpr double kMostClasses = 1 << 16;
  Box box;
  for (const BoxTable::Factor& factor : table.factors) {
    size_t best = factor.begin + (factor.background == factor.begin);
    for (size_t column = best + 1; column < factor.end; ++column) {
      if (column != factor.background && row[column] > row[best]) best = column;
    }
    double odds_against = factor.scale == kSigmoid ? 1 + std::exp(-row[best]) : 0;
    for (size_t column = factor.begin; factor.scale == kSoftmax && column < factor.end; ++column) {
      odds_against += std::exp(row[column] - row[best]);
    }
    box.score *= factor.scale == kProbability ? row[best] : 1 / odds_against;
    box.label += static_cast<double>(best);
  }
  box.score = std::isnan(box.score) ? 0 : std::clamp(box.score, 0.0, 1.0);
  for (const size_t column : table.labels) {
    box.label = box.label * kMostClasses + std::round(row[column]);
  }
  for (size_t axis = 0; axis < 2; ++axis) {
    const double first = row[table.box + axis];
    const double second = row[table.box + axis + 2];
    const bool is_centred = table.geometry == BoxTable::Geometry::kCentreAndSize;
    box.corners[axis] = is_centred ? first - second / 2 : first;
    box.corners[axis + 2] = is_centred ? first + second / 2 : second;
  }
  return box;
}

/// Intersection over union; 0 between classes.
double overlap(const Box& a, const Box& b) {
  if (a.label != b.label) return 0;
  // Clipping to the image leaves some boxes without area, which must still match themselves.
  constexpr double kLeastSide = 1e-4;
  std::array<double, 3> areas{1, 1, 1};
  for (size_t low = 0, high = 2; low < 2; ++low, ++high) {
    const double shared =
        std::min(a.corners[high], b.corners[high]) - std::max(a.corners[low], b.corners[low]);
    areas[0] *= std::max(shared + kLeastSide, 0.0);
    areas[1] *= a.corners[high] - a.corners[low] + kLeastSide;
    areas[2] *= b.corners[high] - b.corners[low] + kLeastSide;
  }
  const double ratio = areas[0] / (areas[1] + areas[2] - areas[0]);
  return a.corners == b.corners ? 1 : std::isnan(ratio) ? 0 : ratio;
}

void gather(const BoxTable& table, const Rows& rows, std::vector<Box>& boxes) {
  for (size_t row = 0; row < rows.size(); ++row) {
    if (const Box box = decode(table, rows[row]); box.score > kFaintest) boxes.push_back(box);
  }
}

/// The best first, after non-maximum suppression if that is asked for.
std::vector<Box> ranked(std::vector<Box> boxes, bool suppress) {
  std::ranges::stable_sort(boxes, std::greater(), &Box::score);
  boxes.resize(std::min(boxes.size(), kMostBoxes));
  std::vector<Box> kept;
  for (const Box& box : boxes) {
    const auto hides = [&](const Box& better) { return overlap(better, box) > kSuppressedOverlap; };
    if (!suppress || std::ranges::none_of(kept, hides)) kept.push_back(box);
  }
  return kept;
}

void count(double wanted_score, double got_score, bool is_match, Tally& tally) {
  const double wanted = confidence(wanted_score);
  const double got = confidence(got_score);
  tally.found += wanted;
  tally.total += wanted + got;
  tally.misses += is_match ? std::abs(wanted - got) : wanted + got;
}

void match(const std::vector<Box>& wanted, std::vector<Box> got, Tally& tally) {
  for (const Box& box : wanted) {
    const auto best = std::ranges::max_element(got, {}, [&](auto& b) { return overlap(box, b); });
    const bool is_match = best != got.end() && overlap(box, *best) >= kMatchedOverlap;
    count(box.score, is_match ? best->score : 0, true, tally);
    if (is_match) got.erase(best);
  }
  for (const Box& box : got) count(0, box.score, false, tally);
}

/// The squared error of a box's corners over its size, or of its other columns over theirs.
double misplacement(const BoxTable& table, std::span<const float> wanted,
                    std::span<const float> got, const Box& a, const Box& b) {
  double sum = 0;
  for (size_t i = 0; i < 4 && table.geometry != BoxTable::Geometry::kEncoded; ++i) {
    const double side = a.corners[i % 2 + 2] - a.corners[i % 2];
    if (side > 0) sum += std::pow((a.corners[i] - b.corners[i]) / side, 2) / 4;
  }
  // Encoded numbers are near 1 in size, and any of them may happen to be 0.
  double size = static_cast<double>(table.others.size());
  double error = 0;
  for (const size_t column : table.others) {
    size += std::pow(wanted[column], 2);
    error += std::pow(wanted[column] - got[column], 2);
  }
  sum += size > 0 ? error / size : 0;
  return sum < 1 ? sum : 1;
}

class Boxes : public Task {
 public:
  Boxes(std::vector<BoxTable> tables, std::span<const Trace> studied) : tables_(std::move(tables)) {
    metric = Metric::kBoxes;
    prediction_error = 0.5;
    for (const BoxTable& table : tables_) {
      for (const View& view : table.views) {
        if (table.is_selected) own_probes.push_back(view.probe);
      }
    }
    study_scores(studied);
  }

  std::optional<Tally> compare(const Trace& expected, const Trace& actual,
                               const Trace& own) const override {
    Tally tally;
    std::vector<Box> wanted_boxes;
    std::vector<Box> got_boxes;
    for (const BoxTable& table : tables_) {
      const Rows wanted = table.read(expected);
      const Rows got = table.read(actual);
      const Rows chosen = table.is_selected ? table.read(own) : Rows();
      // A model whose tensors were renamed cannot be given the float model's decisions.
      if (wanted.has_shape_of(got)) {
        compare_rows(table, wanted, got, tally);
      } else if (chosen.width != wanted.width) {
        return std::nullopt;
      }
      if (table.geometry == BoxTable::Geometry::kEncoded) continue;
      gather(table, wanted, wanted_boxes);
      gather(table, table.is_selected ? chosen : got, got_boxes);
    }
    match(ranked(std::move(wanted_boxes), own_probes.empty()),
          ranked(std::move(got_boxes), own_probes.empty()), tally);
    // A box that moves through many thresholds says more than one that flips at a single one.
    tally.trials = 2 * tally.total * slope_ / kUsualSlope;
    return tally;
  }

  /// The noise is that of the scores' logits.
  double loss_at(double noise) const override {
    const double odds = slope_ * std::sqrt(noise);
    return odds / (1 + odds);
  }

 private:
  /// A detector whose scores crowd just above the lowest threshold loses more to the same noise.
  void study_scores(std::span<const Trace> studied) {
    double moved = 0;
    double found = 0;
    for (const Trace& trace : studied) {
      std::vector<Box> boxes;
      for (const BoxTable& table : tables_) gather(table, table.read(trace), boxes);
      for (const Box& box : boxes) {
        found += 2 * confidence(box.score);
        if (box.score > kLowestThreshold && box.score < kHighestThreshold) {
          moved += kMeanOfHalfBell * box.score * (1 - box.score) /
                   (kHighestThreshold - kLowestThreshold);
        }
      }
    }
    // A handful of boxes does not show how the scores lie.
    constexpr double kUsualBoxes = 4;
    slope_ = std::max(kUsualSlope, (moved + kUsualBoxes * kUsualSlope) / (found + kUsualBoxes));
  }

  /// Adds the noise. Encoded boxes are also counted here, each against the same anchor's.
  static void compare_rows(const BoxTable& table, const Rows& wanted, const Rows& got,
                           Tally& tally) {
    constexpr double kLostPlace = 0.3 * 0.3;
    for (size_t row = 0; row < wanted.size(); ++row) {
      const Box a = decode(table, wanted[row]);
      const Box b = decode(table, got[row]);
      const double moved =
          a.score > kFaintest ? misplacement(table, wanted[row], got[row], a, b) : 0;
      tally.squared_error += std::pow(a.score - b.score, 2) + std::pow(a.score / 4, 2) * moved;
      tally.weight += std::pow(a.score * (1 - a.score), 2);
      if (table.geometry == BoxTable::Geometry::kEncoded) {
        count(a.score, b.score, a.label == b.label && moved < kLostPlace, tally);
      }
    }
  }

  std::vector<BoxTable> tables_;
  double slope_ = kUsualSlope;
};

}  // namespace

Rows BoxTable::read(const Trace& trace) const {
  std::vector<Rows> parts;
  size_t columns = 0;
  for (const View& view : views) {
    columns += parts.emplace_back(view.read(trace)).width;
    if (parts.back().size() != parts[0].size()) return {};
  }
  if (columns != width * anchors) return {};
  Rows rows{width};
  for (size_t row = 0; row < parts[0].size(); ++row) {
    for (const Rows& part : parts) {
      rows.values.insert(rows.values.end(), part[row].begin(), part[row].end());
    }
  }
  return rows;
}

TaskPointer make_boxes(std::vector<BoxTable> tables, std::span<const Trace> studied) {
  return std::make_unique<Boxes>(std::move(tables), studied);
}

}  // namespace onnxquant
