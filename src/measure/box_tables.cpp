// Finds a detector's boxes, scores and labels among outputs, by their shapes and values.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "boxes.h"

namespace onnxquant {
namespace {

using Factor = BoxTable::Factor;
using enum Factor::Scale;
using enum BoxTable::Geometry;

constexpr size_t kFewestRawRows = 16;
constexpr size_t kMostViews = 8;
constexpr int64_t kMostColumns = 2048;
constexpr size_t kMostValues = size_t{1} << 22;

/// Tries to make sense of the columns of views that have one number of rows.
class TableReader {
 public:
  TableReader(const Study& study, const std::vector<View>& views, size_t anchors, bool insists)
      : table_{views, anchors}, insists_(insists) {
    for (const View& view : views) {
      const Tensor& example = *study.example(view.probe);
      starts_.push_back(table_.width);
      table_.width += view.axis ? example.dim(*view.axis) : 1;
      is_label_.resize(table_.width, !is_floating(example.type()));
      table_.is_selected |= study.probes.judged[view.probe].follows_selection;
      is_squashed_ |= is_squashed(study.value(view.probe));
      const Node* maker = origin_of(study.value(view.probe)).node;
      is_joined_ |= maker && maker->is("Concat");
      is_map_ |= example.rank() > 3;
    }
    starts_.push_back(table_.width);
    if (table_.width % anchors != 0) return;
    table_.width /= anchors;
    for (const Trace& trace : study.traces) {
      if (rows_.values.size() < kMostValues) rows_.append(table_.read(trace));
    }
    for (size_t index = 0; index < rows_.width; ++index) {
      const std::vector<float> column = rows_.column(index);
      const bool is_whole = share_of(column, [](float x) { return x == std::round(x); }) == 1;
      if (table_.is_selected && is_whole && !column.empty()) is_label_[index] = true;
      is_probability_.push_back(!is_label_[index] && are_probabilities(column) &&
                                (is_squashed_ || table_.is_selected || insists));
    }
  }

  std::optional<BoxTable> read() {
    if (rows_.width < 5 || !(table_.anchors == 1 ? place_box() : read_yolo_logits())) return {};
    for (size_t column = 0; column < rows_.width; ++column) {
      const auto holds = [&](const Factor& f) { return column >= f.begin && column < f.end; };
      if (std::ranges::any_of(table_.factors, holds)) continue;
      if (is_in_box(column) && table_.geometry != kEncoded) continue;
      (is_label_[column] ? table_.labels : table_.others).push_back(column);
    }
    return table_;
  }

 private:
  bool is_in_box(size_t column) const { return column >= table_.box && column < table_.box + 4; }

  double share_of_rows(FunctionRef<bool(std::span<const float>)> test) const {
    double count = 0;
    for (size_t row = 0; row < rows_.size(); ++row) count += test(rows_[row]);
    return rows_.size() == 0 ? 1 : count / rows_.size();
  }

  float median_of_greatest(size_t begin, size_t end) const {
    std::vector<float> greatest(rows_.size());
    for (size_t row = 0; row < greatest.size(); ++row) {
      greatest[row] = std::ranges::max(rows_[row].subspan(begin, end - begin));
    }
    return median(std::move(greatest));
  }

  /// An output of four columns is the box. In a wider one it comes first, second or last.
  bool place_box() {
    std::vector<size_t> places;
    for (size_t i = 0; i + 1 < starts_.size(); ++i) {
      const size_t width = starts_[i + 1] - starts_[i];
      if (width == 4) places.insert(places.begin(), starts_[i]);
      if (width > 4) places.insert(places.end(), {starts_[i], starts_[i] + 1, starts_[i + 1] - 4});
    }
    for (const bool needs_corners : {true, false}) {
      for (const size_t place : places) {
        table_.box = place;
        if (std::any_of(is_label_.begin() + place, is_label_.begin() + place + 4,
                        std::identity())) {
          continue;
        }
        table_.geometry = geometry();
        if ((table_.geometry == kCorners) == needs_corners && find_factors()) return true;
      }
    }
    return table_.views.size() == 1 && read_yolo_logits();
  }

  BoxTable::Geometry geometry() const {
    constexpr float kFewestPixels = 32;
    const auto holds = [&](double share, auto test) {
      return share_of_rows([&](auto row) { return test(row.subspan(table_.box, 4)); }) >= share;
    };
    if (holds(0.99, [](auto box) { return box[2] >= box[0] && box[3] >= box[1]; }) && !is_map_) {
      return kCorners;
    }
    if (table_.is_selected) return kCentreAndSize;
    const bool has_places =
        holds(1, are_probabilities) || holds(0.25, [](auto box) { return box[0] > kFewestPixels; });
    const bool has_sizes = holds(0.99, [](auto box) { return box[2] >= 0 && box[3] >= 0; });
    return has_places && has_sizes && !is_map_ ? kCentreAndSize : kEncoded;
  }

  bool find_factors() {
    table_.factors.clear();
    bool is_apart = false;
    for (size_t i = 0; i + 1 < starts_.size(); ++i) {
      const size_t begin = starts_[i];
      const size_t end = starts_[i + 1];
      if (table_.box >= begin && table_.box < end) {
        is_apart = end - begin == 4;
        add_probabilities(begin, table_.box);
        add_probabilities(table_.box + 4, end);
      } else if (std::all_of(is_probability_.begin() + begin, is_probability_.begin() + end,
                             std::identity())) {
        add_probabilities(begin, end);
      }
    }
    if (table_.factors.empty() && is_apart) add_logits();
    if (table_.factors.empty()) return false;
    if (table_.factors[0].scale != kProbability) return true;
    if (table_.factors.size() == 1) refine(table_.factors[0]);
    if (table_.is_selected || insists_) return true;
    // Otherwise the planes of any sigmoid or softmax would pass for a box and scores.
    const bool is_distinct =
        is_apart || (is_joined_ && table_.geometry != kEncoded) ||
        !std::all_of(is_probability_.begin(), is_probability_.end(), std::identity());
    return is_distinct && is_mostly_background();
  }

  /// The run of probabilities that starts the columns, after any labels.
  void add_probabilities(size_t begin, size_t end) {
    while (begin < end && is_label_[begin]) ++begin;
    size_t last = begin;
    while (last < end && is_probability_[last]) ++last;
    if (last > begin) table_.factors.push_back({begin, last});
  }

  void add_logits() {
    for (size_t i = 0; i + 1 < starts_.size(); ++i) {
      Factor factor{starts_[i], starts_[i + 1], kSigmoid};
      if (is_in_box(factor.begin) || is_label_[factor.begin]) continue;
      const bool is_low = median_of_greatest(factor.begin, factor.end) < -1;
      if (!is_low) factor.background = background_of(factor);
      if (factor.background) factor.scale = kSoftmax;
      if (is_low || factor.background || (insists_ && table_.factors.empty())) {
        table_.factors.push_back(factor);
      }
    }
  }

  /// The first or last column, if it wins most rows.
  std::optional<size_t> background_of(const Factor& factor) const {
    const size_t width = factor.end - factor.begin;
    for (const size_t column : {factor.begin, factor.end - 1}) {
      const auto wins = [&](std::span<const float> row) {
        return factor.begin + argmax(row.subspan(factor.begin, width)) == column;
      };
      if (width > 1 && share_of_rows(wins) > 0.7) return column;
    }
    return {};
  }

  /// A lone run of probabilities may hold a class for "no object", or start with an objectness.
  void refine(Factor factor) {
    const size_t first = factor.begin;
    const size_t classes = factor.end - first - 1;
    if (classes == 0) return;
    const auto adds_up = [&](std::span<const float> row) {
      return std::abs(mean_of(row.subspan(first, classes + 1)) * (classes + 1) - 1) < 0.01;
    };
    if (share_of_rows(adds_up) == 1) {
      table_.factors[0].background = background_of(factor);
      return;
    }
    // Behind an objectness, some class is likely wherever that is high, and often elsewhere too.
    const double high = share_of_rows([&](auto row) { return row[first] > 0.25; });
    const double both = share_of_rows([&](auto row) {
      return row[first] > 0.25 && std::ranges::max(row.subspan(first + 1, classes)) > 0.25;
    });
    if (both > 0.7 * high || median_of_greatest(first + 1, factor.end) > 0.1) {
      table_.factors = {{first, first + 1}, {first + 1, factor.end}};
    }
  }

  bool is_mostly_background() const {
    double usual = 1;
    for (const Factor& factor : table_.factors) {
      usual *= median_of_greatest(factor.begin + (factor.background == factor.begin),
                                  factor.end - (factor.background == factor.end - 1));
    }
    return usual < 0.2;
  }

  /// Offsets, sizes, then an objectness that is nearly always far below 0, then the classes.
  bool read_yolo_logits() {
    const auto middle = [&](size_t column) { return median(rows_.column(column)); };
    table_.box = 0;
    table_.geometry = kEncoded;
    table_.factors = {{4, 5, kSigmoid}};
    if (rows_.width > 5) table_.factors.push_back({5, rows_.width, kSigmoid});
    return !table_.is_selected && middle(4) < -3 && std::abs(middle(0)) < 1 &&
           std::abs(middle(1)) < 1 && std::abs(middle(2)) < 2 && std::abs(middle(3)) < 2;
  }

  BoxTable table_;
  bool insists_;
  bool is_squashed_ = false;
  bool is_joined_ = false;
  bool is_map_ = false;
  /// The first column of each view, and then the width.
  std::vector<size_t> starts_;
  Rows rows_;
  std::vector<bool> is_label_;
  std::vector<bool> is_probability_;
};

/// The axes along which a tensor may hold the numbers of one box.
std::vector<std::optional<int>> axes_of(const Tensor& tensor) {
  const int rank = tensor.rank();
  std::vector<std::optional<int>> axes;
  if (rank == 1 || (rank == 2 && tensor.dim(1) != 1)) axes.emplace_back();
  if (rank >= 2 && tensor.dim(-1) <= kMostColumns) axes.emplace_back(rank - 1);
  if (rank >= 3 && tensor.dim(1) <= kMostColumns) axes.emplace_back(1);
  return axes;
}

/// For each sample. Empty unless the view has one tensor, of one width, in each.
std::vector<int64_t> row_counts(const Study& study, const View& view) {
  const Tensor& example = *study.example(view.probe);
  const int64_t width = view.axis ? example.dim(*view.axis) : 1;
  std::vector<int64_t> counts;
  for (const Trace& trace : study.traces) {
    const std::vector<Tensor>& tensors = trace.judged[view.probe];
    if (tensors.size() != 1 || tensors[0].rank() != example.rank() || width == 0) return {};
    if (view.axis && tensors[0].dim(*view.axis) != width) return {};
    // A list of scores is flat, or has a short batch axis.
    if (!view.axis && example.rank() == 2 &&
        example.dim(0) > std::max<int64_t>(example.dim(1), 1)) {
      return {};
    }
    counts.push_back(tensors[0].size() / width);
  }
  return counts;
}

}  // namespace

std::vector<BoxTable> find_box_tables(const Study& study, const std::vector<size_t>& probes,
                                      bool insists) {
  // The most rows first: boxes outnumber their columns.
  std::map<std::vector<int64_t>, std::vector<View>, std::greater<>> groups;
  for (const size_t probe : probes) {
    for (const std::optional<int> axis : axes_of(*study.example(probe))) {
      const std::vector<int64_t> counts = row_counts(study, {probe, axis});
      if (counts.empty()) continue;
      const bool is_selected = study.probes.judged[probe].follows_selection;
      if (!is_selected && !insists && std::ranges::max(counts) < kFewestRawRows) continue;
      std::vector<View>& group = groups[counts];
      if (group.empty() || group.back().probe != probe) group.push_back({probe, axis});
    }
  }
  std::vector<BoxTable> tables;
  std::set<size_t> taken;
  for (auto& [counts, views] : groups) {
    std::erase_if(views, [&](const View& view) { return taken.contains(view.probe); });
    if (views.empty() || views.size() > kMostViews) continue;
    // The older YOLOs put three anchors side by side.
    std::optional<BoxTable> table;
    if (views.size() == 1) table = TableReader(study, views, 3, insists).read();
    if (!table) table = TableReader(study, views, 1, insists).read();
    if (!table) continue;
    for (const View& view : views) taken.insert(view.probe);
    tables.push_back(std::move(*table));
  }
  return tables;
}

}  // namespace onnxquant
