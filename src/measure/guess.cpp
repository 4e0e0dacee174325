// Tells what each output is, from the node that made it and from its values. Where they leave room
// for doubt it is taken for plain numbers, which overlooks the least.
#include "guess.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "boxes.h"
#include "onnxquant/ops/operator.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

/// With so many values in a sample, a tensor of three or more axes is a picture or a sequence.
constexpr int64_t kFewestInMap = 64;
constexpr size_t kWidestEmbedding = 4096;
/// The logit of 0.9.
constexpr float kSureLogit = 2.2F;

float median_over_rows(const Rows& rows, FunctionRef<double(std::span<const float>)> measure) {
  std::vector<float> values;
  for (size_t row = 0; row < rows.size(); row += rows.size() / 1024 | 1) {
    values.push_back(static_cast<float>(measure(rows[row])));
  }
  return median(std::move(values));
}

/// Trained logits reach much further above their mean than below it. An embedding does not.
bool is_peaked(const Rows& rows) {
  return median_over_rows(rows, [](std::span<const float> row) {
           const auto [least, greatest] = std::ranges::minmax(row);
           return (least + greatest - 2 * mean_of(row)) / std::sqrt(variance_of(row));
         }) > 1;
}

/// Whether the columns take turns to lead. Coordinates each keep to their own range, and the steps
/// of a forecast rise and fall together.
bool columns_compete(const Rows& rows) {
  double within = 0;
  for (size_t column = 0; column < rows.width; ++column) within += variance_of(rows.column(column));
  within /= rows.width;
  std::set<size_t> winners;
  std::vector<float> means;
  for (size_t row = 0; row < rows.size(); ++row) {
    winners.insert(argmax(rows[row]));
    means.push_back(static_cast<float>(mean_of(rows[row])));
  }
  return winners.size() > 1 && within > 0.25 * variance_of(rows.values) &&
         variance_of(means) < 0.75 * within;
}

/// Of the greatest value over the next.
double lead_of(std::span<const float> row) {
  std::vector<float> sorted(row.begin(), row.end());
  std::erase_if(sorted, [](float x) { return std::isnan(x); });
  if (sorted.size() < 2) return 0;
  std::ranges::partial_sort(sorted, sorted.begin() + 2, std::greater());
  return sorted[0] - sorted[1];
}

/// Most rows have one logit far ahead, as no row of random numbers has.
bool has_clear_winners(const Rows& rows) {
  const auto relative_lead = [](std::span<const float> row) {
    return lead_of(row) / std::max(std::sqrt(variance_of(row)), 1.0);
  };
  return rows.width >= 8 && median_over_rows(rows, relative_lead) > 0.7;
}

/// Logits with a clear winner that neighbouring pixels share.
bool is_segmentation(const Rows& rows) {
  double same = 0;
  std::vector<float> means;
  for (size_t row = 1; row < rows.size(); ++row) {
    same += argmax(rows[row]) == argmax(rows[row - 1]);
    means.push_back(static_cast<float>(mean_of(rows[row])));
  }
  // The few planes of a picture or a flow field rise and fall together, or each by itself.
  const bool is_contest = rows.width > 4 || variance_of(means) < 0.2 * variance_of(rows.values);
  return is_contest && median_over_rows(rows, [](auto row) { return lead_of(row); }) > 1 &&
         same > 0.85 * rows.size() && share_of(rows.values, [](float x) { return x < 0; }) > 0.1;
}

/// The guess for one part of a probe.
class Guesser {
 public:
  Guesser(const Study& study, const Part& part)
      : study_(study),
        origin_(origin_of(*part.value)),
        shape_(study.example(part.view.probe)->shape()) {
    if (const auto& slice = part.view.slice) shape_[slice->axis] = slice->end - slice->begin;
    view_ = part.view.along(class_axis());
    rows_ = view_.read(study.traces);
  }

  TaskPointer guess() const {
    const auto share = [&](FunctionRef<bool(float)> test) { return share_of(rows_.values, test); };
    if (rows_.values.empty()) return make(Metric::kSqnr);
    if (is_made_by("LogSoftmax") || are_distributions(rows_)) return make(choice_metric());
    if (is_made_by("Sigmoid") || is_made_by("Where") || is_made_by("Round")) {
      const bool is_decided = are_probabilities(rows_.values) &&
                              share([](float p) { return p < 0.1 || p > 0.9; }) > 0.7;
      return is_decided ? thresholded(is_map() ? Metric::kMask : Metric::kClass)
                        : make(Metric::kSqnr);
    }
    if (is_embedding()) return make(Metric::kCosine);
    if (!is_map()) {
      const bool has_classes =
          rows_.width > 1 && (is_layer() || is_made_by("Relu")) &&
          ((rows_.width >= 16 && is_peaked(rows_)) ||
           (is_layer() && !mirrors_input() && !is_flat_map() && columns_compete(rows_)));
      return make(has_classes ? Metric::kClass : Metric::kSqnr);
    }
    if (!is_layer()) return make(Metric::kSqnr);
    if (rows_.width == 1) {
      const bool is_decided = share([](float x) { return std::abs(x) > kSureLogit; }) > 0.7 &&
                              share([](float x) { return x < 0; }) > 0.3 &&
                              share([](float x) { return std::abs(x) < 100; }) > 0.99;
      return make(is_decided ? Metric::kMask : Metric::kSqnr);
    }
    if (shape_.size() > 3) return make(is_segmentation(rows_) ? Metric::kMask : Metric::kSqnr);
    const bool has_tokens =
        follows_tokens() || has_clear_winners(rows_) || (rows_.width >= 16 && is_peaked(rows_));
    return make(has_tokens ? Metric::kToken : Metric::kSqnr);
  }

  TaskPointer make(Metric metric) const {
    if (metric == Metric::kSqnr) return make_values(view_.along({}), study_.traces);
    if (metric == Metric::kCosine) return make_embeddings(view_);
    if (rows_.width == 1 || (metric == Metric::kMask && is_made_by("Sigmoid"))) {
      return thresholded(metric);
    }
    return choices(view_, {.metric = metric, .has_background = metric == Metric::kMask});
  }

  /// By what a decision of the model's own does with the values.
  TaskPointer read_by(const Node& reader, std::optional<Metric> metric) const {
    const auto rank = static_cast<int64_t>(shape_.size());
    const bool is_top = reader.is("TopK") && reader.attributes.get_int("largest", 1) &&
                        reader.constant_input(1) && reader.constant_input(1)->size() == 1 &&
                        reader.constant_input(1)->to_int() <= 10;
    if ((reader.is("ArgMax") || is_top) && rank > 0) {
      const int axis = normalize_axis(reader.attributes.get_int("axis", is_top ? -1 : 0), rank);
      const Metric kind = metric.value_or(choice_metric());
      return choices(view_.along(axis), {.metric = kind, .has_background = kind == Metric::kMask});
    }
    const Tensor* level = reader.constant_input(reader.constant_input(0) ? 0 : 1);
    const bool compares =
        reader.op_type.starts_with("Greater") || reader.op_type.starts_with("Less");
    if (!compares || !level || level->size() != 1 ||
        !std::isfinite(static_cast<float>(level->to_double()))) {
      return make(Metric::kSqnr);
    }
    return thresholded(metric.value_or(is_map() ? Metric::kMask : Metric::kClass),
                       static_cast<float>(level->to_double()));
  }

 private:
  bool is_made_by(std::string_view type) const { return origin_.node && origin_.node->is(type); }

  bool is_layer() const {
    return origin_.node &&
           (role_of(*origin_.node) == Role::kWeighted || origin_.node->op_type.ends_with("Conv") ||
            origin_.node->op_type.starts_with("MatMul"));
  }

  /// The axes after the batch that have more than one element.
  std::vector<int> long_axes() const {
    std::vector<int> axes;
    for (int axis = shape_.size() > 1 ? 1 : 0; axis < std::ssize(shape_); ++axis) {
      if (shape_[axis] > 1) axes.push_back(axis);
    }
    return axes;
  }

  bool is_map() const {
    return long_axes().size() > 1 && (element_count(shape_) >= kFewestInMap || follows_tokens());
  }

  std::optional<int> class_axis() const {
    const int last = static_cast<int>(shape_.size()) - 1;
    const std::vector<int> axes = long_axes();
    if (axes.size() < 2) return axes.empty() ? std::nullopt : std::optional(axes[0]);
    if ((is_made_by("Softmax") || is_made_by("LogSoftmax")) && !origin_.is_transposed) {
      const int64_t axis = origin_.node->attributes.get_int("axis", -1);
      return axis < 0 ? last : static_cast<int>(std::min<int64_t>(axis, last));
    }
    const bool is_convolved =
        origin_.node && origin_.node->op_type.find("Conv") != std::string::npos;
    if (is_convolved && !origin_.is_transposed) return 1;
    return last == 2 || shape_[last] < shape_[1] ? last : 1;
  }

  Metric choice_metric() const {
    return !is_map() ? Metric::kClass : shape_.size() == 3 ? Metric::kToken : Metric::kMask;
  }

  /// Whether the first `rank` axes were those of an input, of floats or not, in the first run.
  bool is_shaped_like_input(size_t rank, bool of_floats) const {
    const std::vector<Tensor>& tensors = study_.traces[0].judged[view_.probe];
    if (tensors.empty() || tensors[0].shape().size() < rank) return false;
    const Shape start(tensors[0].shape().begin(), tensors[0].shape().begin() + rank);
    return std::ranges::any_of(study_.feeds, [&](const auto& fed) {
      return fed.second.is_tensor() && is_floating(fed.second.tensor().type()) == of_floats &&
             fed.second.tensor().shape() == start;
    });
  }

  bool follows_tokens() const { return shape_.size() == 3 && is_shaped_like_input(2, false); }

  /// Whether the rows are a convolution's pixels without clear winners, as features are.
  bool is_flat_map() const {
    const bool has_pixels = shape_.size() == 2 && shape_[0] >= kFewestInMap && is_made_by("Conv");
    return has_pixels && median_over_rows(rows_, [](auto row) { return lead_of(row); }) < 1;
  }

  /// As the result of a denoiser or an autoencoder does.
  bool mirrors_input() const { return is_shaped_like_input(shape_.size(), true); }

  /// Normalized vectors, or one vector of a round length that does not look like logits.
  bool is_embedding() const {
    if (rows_.width < 16 || rows_.width > kWidestEmbedding || !origin_.node) return false;
    if ((is_map() && shape_.size() > 3) || mirrors_input()) return false;
    const std::string& type = origin_.node->op_type;
    if (type.ends_with("LayerNormalization") || type == "RMSNormalization" ||
        type == "LpNormalization" || type == "Div") {
      return true;
    }
    return !is_map() && rows_.width >= 64 && rows_.width % 32 == 0 &&
           !(is_layer() && is_peaked(rows_) && columns_compete(rows_));
  }

  TaskPointer choices(const View& view, ChoiceRule rule) const {
    const bool is_soft = are_distributions(rows_) ||
                         (are_probabilities(rows_.values) && is_squashed(study_.value(view.probe)));
    const float level = rule.threshold.value_or(0.5F);
    rule.reads_probabilities = is_soft && level > 0 && level < 1;
    return make_choices(view, rule, study_.traces);
  }

  /// With one value in a sample, "no" is as much an answer as "yes".
  TaskPointer thresholded(Metric metric, std::optional<float> level = {}) const {
    return choices(view_.along({}),
                   {.metric = metric,
                    .threshold = level.value_or(are_probabilities(rows_.values) ? 0.5F : 0.0F),
                    .has_background = !long_axes().empty()});
  }

  const Study& study_;
  Origin origin_;
  Shape shape_;
  View view_;
  Rows rows_;
};

class TaskList {
 public:
  TaskList(const Study& study, const std::vector<MetricChoice>& choices) : study_(study) {
    const auto outputs = output_positions(study.model.graph());
    for (const MetricChoice& choice : choices) {
      require<UsageError>(choice.output.empty() || outputs.contains(choice.output),
                          "--metric: the model has no output ", quote(choice.output));
      if (choice.output.empty()) {
        for_all_ = choice.metric;
      } else {
        chosen_[outputs.at(choice.output)] = choice.metric;
      }
    }
  }

  std::vector<TaskPointer> make() {
    const std::vector<bool> is_state = find_states(study_);
    std::vector<size_t> outputs;
    std::vector<size_t> inner;
    for (size_t probe = 0; probe < study_.probes.judged.size(); ++probe) {
      if (!study_.example(probe)) continue;
      if (probe >= is_state.size()) {
        inner.push_back(probe);
      } else if (!is_state[probe] || chosen_.contains(probe)) {
        outputs.push_back(probe);
      }
    }
    const bool has_boxes = take_boxes(outputs);
    // A run with the model's own decisions shows all that they do.
    if (has_boxes && !tasks_[0]->own_probes.empty()) inner.clear();
    const bool asks_for_boxes =
        for_all_ == Metric::kBoxes || std::ranges::any_of(chosen_, [](const auto& entry) {
          return entry.second == Metric::kBoxes;
        });
    require<UsageError>(
        has_boxes || take_boxes(inner) || !asks_for_boxes,
        "--metric boxes: no outputs hold four coordinates and a score for each box");
    for (const size_t probe : outputs) add_output(probe);
    for (const size_t probe : inner) add_inner(probe);
    return std::move(tasks_);
  }

 private:
  std::optional<Metric> choice_for(size_t probe) const {
    return chosen_.contains(probe) ? chosen_.at(probe) : for_all_;
  }

  std::string name_of(size_t probe) const { return quote(study_.probes.judged[probe].name); }

  /// Removes the probes that it uses.
  bool take_boxes(std::vector<size_t>& probes) {
    std::vector<size_t> open;
    bool insists = false;
    for (const size_t probe : probes) {
      if (choice_for(probe).value_or(Metric::kBoxes) == Metric::kBoxes) open.push_back(probe);
      insists |= choice_for(probe) == Metric::kBoxes;
    }
    std::vector<BoxTable> tables = find_box_tables(study_, open, false);
    if (tables.empty() && insists) tables = find_box_tables(study_, open, true);
    std::set<size_t> used;
    for (const BoxTable& table : tables) {
      for (const View& view : table.views) used.insert(view.probe);
    }
    if (used.empty()) return false;
    std::erase_if(probes, [&](size_t probe) { return used.contains(probe); });
    std::vector<std::string> names;
    names.reserve(used.size());
    for (const size_t probe : used) names.push_back(name_of(probe));
    add(make_boxes(std::move(tables), study_.traces), join(names, 3));
    return true;
  }

  void add_output(size_t probe) {
    if (!is_floating(study_.example(probe)->type())) return;
    // A decision that is only cast to floats is judged by what it reads.
    const Node* maker = origin_of(study_.value(probe)).node;
    if (maker && maker->output() && maker->output()->type.element == DataType::kBool) return;
    const std::optional<Metric> metric = choice_for(probe);
    const Part whole{{probe}, &study_.value(probe)};
    if (metric && metric != Metric::kBoxes && metric != Metric::kSqnr) {
      add(Guesser(study_, whole).make(*metric), name_of(probe));
      return;
    }
    for (const Part& part : parts_of(study_, probe)) {
      const Guesser guesser(study_, part);
      const auto& slice = part.view.slice;
      add(metric == Metric::kSqnr ? guesser.make(*metric) : guesser.guess(),
          name_of(probe) + (slice ? cat('[', slice->begin, ':', slice->end, ']') : ""));
    }
  }

  void add_inner(size_t probe) {
    const Guesser guesser(study_, {{probe}, &study_.value(probe)});
    const bool is_choice = !for_all_ || (for_all_ != Metric::kSqnr && for_all_ != Metric::kCosine);
    const Node& reader = *study_.probes.judged[probe].reader;
    add(is_choice ? guesser.read_by(reader, for_all_ == Metric::kBoxes ? std::nullopt : for_all_)
                  : guesser.make(*for_all_),
        cat(name_of(probe), ", which ", reader.op_type, " reads"));
  }

  void add(TaskPointer task, std::string subject) {
    task->subject = std::move(subject);
    tasks_.push_back(std::move(task));
  }

  const Study& study_;
  std::optional<Metric> for_all_;
  std::map<size_t, Metric> chosen_;
  std::vector<TaskPointer> tasks_;
};

}  // namespace

std::vector<TaskPointer> guess_tasks(const Study& study, const std::vector<MetricChoice>& choices) {
  return TaskList(study, choices).make();
}

}  // namespace onnxquant
