#include "harm.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "numbers/encodings.h"
#include "onnxquant/ops/operator.h"
#include "onnxquant/quant/numbers/weights.h"
#include "onnxquant/support/log.h"
#include "onnxquant/support/progress.h"
#include "onnxquant/support/text.h"

namespace onnxquant {
namespace {

/// A run with less than this share of all harm is not worth splitting.
constexpr double kNegligibleShare = 0.03;

Tensor rounded(const Tensor& tensor, const Pair& pair, const Encoding& encoding) {
  const Tensor input = tensor.cast(DataType::kFloat);
  Tensor result = Tensor::uninitialized(DataType::kFloat, input.shape());
  float* to = result.mutable_data<float>();
  const int64_t width = std::ssize(pair.multiplier);
  if (width == 0) {
    compute::fake_quantize(input.values<float>(), arithmetic_of(encoding), to);
    return result.cast(tensor.type());
  }
  for (int64_t at = 0; at + width <= input.size(); at += width) {
    const float* factors = pair.multiplier.data();
    compute::combine(compute::Binary::kMul, input.data<float>() + at, 1, factors, 1, to + at,
                     width);
    compute::fake_quantize({to + at, pair.multiplier.size()}, arithmetic_of(encoding), to + at);
    compute::combine(compute::Binary::kDiv, to + at, 1, factors, 1, to + at, width);
  }
  return result.cast(tensor.type());
}

/// What bias correction adds to each channel.
struct Correction {
  int axis = 1;
  std::vector<float> terms;
};

Tensor corrected(const Tensor& tensor, const Correction& correction) {
  const Tensor input = tensor.cast(DataType::kFloat);
  const int axis = normalize_axis(correction.axis, input.rank());
  const int64_t plane = element_count(std::span(input.shape()).subspan(axis + 1));
  const int64_t channels = std::ssize(correction.terms);
  // Channels last: a row takes all terms. Otherwise a plane takes one.
  const int64_t length = plane == 1 ? channels : plane;
  Tensor result = Tensor::uninitialized(DataType::kFloat, input.shape());
  for (int64_t at = 0; at < input.size(); at += length) {
    compute::combine(compute::Binary::kAdd, input.data<float>() + at, 1,
                     &correction.terms[at / plane % channels], plane == 1 ? 1 : 0,
                     result.mutable_data<float>() + at, length);
  }
  return result.cast(tensor.type());
}

/// Applies some of a plan's roundings to the float model.
class Simulation : public Observer {
 public:
  explicit Simulation(const Plan& plan) : plan_(plan) {}

  void add(const Pair& pair) {
    if (pair.at_source) {
      at_source_[pair.value] = &pair;
      return;
    }
    for (const Reader& reader : pair.readers) at_readers_[reader.node][reader.input] = &pair;
  }

  void add(Node& node, const NodePlan& planned) {
    layers_[planned.node] = {layers_of(node), &planned};
    if (planned.bias.empty()) return;
    const Layer& layer = layers_[planned.node].first[0];
    Correction& correction = corrections_[layer.output->id()];
    correction = {layer.output_axis, layer.float_bias()};
    for (size_t i = 0; i < planned.bias.size(); ++i) {
      correction.terms[i] = planned.bias[i] - correction.terms[i];
    }
  }

  bool wants(const Value& value) const override {
    return at_source_.contains(value.id()) || corrections_.contains(value.id());
  }

  void on_value(const Value& value, Tensor& tensor) override {
    if (const auto found = corrections_.find(value.id()); found != corrections_.end()) {
      tensor = corrected(tensor, found->second);
    }
    if (const auto found = at_source_.find(value.id()); found != at_source_.end()) {
      tensor = rounded(tensor, *found->second, plan_.encodings[found->second->encoding]);
    }
  }

  bool wants_inputs(const Node& node) const override {
    return at_readers_.contains(node.id()) || layers_.contains(node.id());
  }

  void on_inputs(const Node& node, std::span<Datum> inputs) override {
    if (const auto found = at_readers_.find(node.id()); found != at_readers_.end()) {
      for (const auto& [index, pair] : found->second) {
        inputs[index] = rounded(inputs[index].tensor(), *pair, plan_.encodings[pair->encoding]);
      }
    }
    // Made afresh each time, since a large model has no room for a second set of float weights.
    if (const auto found = layers_.find(node.id()); found != layers_.end()) {
      const auto& [layers, planned] = found->second;
      for (const Layer& layer : layers) {
        inputs[layer.weight_index] = dequantized_weights(layer, *planned, plan_);
      }
    }
  }

 private:
  const Plan& plan_;
  std::map<ValueId, const Pair*> at_source_;
  /// By node, then by input.
  std::map<NodeId, std::map<int, const Pair*>> at_readers_;
  std::map<NodeId, std::pair<std::vector<Layer>, const NodePlan*>> layers_;
  std::map<ValueId, Correction> corrections_;
};

/// Pairs after an operator that only moves integers round nothing.
std::vector<const Pair*> rounding_pairs(const Model& model, const Plan& plan) {
  std::vector<const Pair*> pairs;
  std::vector<bool> is_seen(plan.encodings.size());
  for (const Pair& pair : plan.pairs) {
    const Node* producer = model.value(pair.value).producer();
    const Role role = producer ? role_of(*producer) : Role::kFloatOnly;
    const bool moves = role == Role::kMovesValues || role == Role::kJoins;
    if (!(pair.at_source && moves && is_seen[pair.encoding])) pairs.push_back(&pair);
    is_seen[pair.encoding] = true;
  }
  return pairs;
}

/// Neighbouring pairs, or neighbouring layers' weights.
struct Run {
  size_t size() const { return end - begin; }

  bool of_weights = false;
  size_t begin = 0;
  size_t end = 0;
  double harm = 0;
};

void log_worst(const Model& model, const Harms& harms) {
  constexpr size_t kLines = 10;
  std::multimap<double, std::string, std::greater<>> lines;
  for (const auto& [value, harm] : harms.tensors) {
    lines.emplace(harm, "tensor " + quote(model.value(value).name()));
  }
  for (const auto& [node, harm] : harms.weights) {
    lines.emplace(harm, "the weights of " + model.node(node).describe());
  }
  const double total = harms.total();
  for (const auto& [harm, source] : std::views::take(lines, total > 0 ? kLines : 0)) {
    log_debug(cat(fixed(100 * harm / total, 0), "% of the noise comes from ", source));
  }
}

}  // namespace

double Harms::total() const {
  double sum = 0;
  for (const auto& [value, harm] : tensors) sum += harm;
  for (const auto& [node, harm] : weights) sum += harm;
  return sum;
}

Harms measure_harms(const Trial& trial, const Plan& plan, int64_t most_tests) {
  const std::vector<const Pair*> pairs = rounding_pairs(trial.model(), plan);
  std::vector<const NodePlan*> layers;
  for (const NodePlan& planned : plan.layers()) layers.push_back(&planned);
  Progress progress("Finding sensitive layers", most_tests);
  std::vector<Run> runs;
  int64_t tests = 0;
  const auto test = [&](bool of_weights, size_t begin, size_t end) {
    if (begin == end) return;
    Simulation simulation(plan);
    for (size_t i = begin; i < end; ++i) {
      if (of_weights) {
        simulation.add(trial.model().node(layers[i]->node), *layers[i]);
      } else {
        simulation.add(*pairs[i]);
      }
    }
    runs.push_back({of_weights, begin, end, trial.noise_with(simulation).mean});
    ++tests;
    progress.advance();
  };

  test(false, 0, pairs.size());
  test(true, 0, layers.size());
  while (tests + 2 <= most_tests && !runs.empty()) {
    double total = 0;
    for (const Run& run : runs) total += run.harm;
    const auto promise = [&](const Run& run) {
      const bool is_done = run.size() == 1 || run.harm <= kNegligibleShare * total;
      return is_done ? 0 : run.harm / std::sqrt(run.size());
    };
    const auto next = std::ranges::max_element(runs, {}, promise);
    const Run run = *next;
    if (promise(run) == 0) break;
    runs.erase(next);
    test(run.of_weights, run.begin, run.begin + run.size() / 2);
    test(run.of_weights, run.begin + run.size() / 2, run.end);
  }

  Harms harms;
  for (const Run& run : runs) {
    for (size_t i = run.begin; i < run.end; ++i) {
      (run.of_weights ? harms.weights[layers[i]->node] : harms.tensors[pairs[i]->value]) +=
          run.harm / static_cast<double>(run.size());
    }
  }
  log_worst(trial.model(), harms);
  return harms;
}

}  // namespace onnxquant
