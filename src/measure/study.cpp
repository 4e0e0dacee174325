#include "study.h"

#include <algorithm>
#include <array>

#include "onnxquant/ops/operator.h"
#include "onnxquant/support/text.h"

namespace onnxquant {
namespace {

/// Bounds every walk back from an output.
constexpr size_t kMostSteps = 64;
constexpr size_t kMostParts = 16;

bool is_among(const Node& node, std::initializer_list<std::string_view> types) {
  return std::ranges::any_of(types, [&](std::string_view type) { return node.is(type); });
}

/// The value that this one only moves, scales, averages or casts. Null if there is none.
const Value* step_back(const Value& value) {
  const Node* node = value.producer();
  if (!node) return nullptr;
  if (node->is("If") && !node->subgraphs().empty()) {
    const size_t place = std::ranges::find(node->outputs(), &value) - node->outputs().begin();
    return node->subgraphs()[0].graph->sink().input(place);
  }
  if (is_among(*node, {"Add", "Sub", "Mul", "Div"})) {
    return node->constant_input(1)                       ? node->input(0)
           : node->constant_input(0) && !node->is("Div") ? node->input(1)
                                                         : nullptr;
  }
  const Role role = role_of(*node);
  const bool keeps_meaning =
      role == Role::kMovesValues || role == Role::kAverages ||
      is_among(*node, {"Cast", "ReduceMean", "QuantizeLinear", "DequantizeLinear"});
  return keeps_meaning ? node->input(0) : nullptr;
}

const Value& source_of(const Value& value, bool* is_transposed = nullptr) {
  const Value* source = &value;
  for (size_t step = 0; step < kMostSteps && step_back(*source); ++step) {
    if (is_transposed && source->producer()->is("Transpose")) *is_transposed = true;
    source = step_back(*source);
  }
  return *source;
}

/// The lengths of a Concat's inputs along its axis. Empty unless all are fixed.
std::vector<int64_t> joined_lengths(const Node& concat) {
  std::vector<int64_t> lengths;
  for (const Value* input : concat.inputs()) {
    if (!input || !input->type.shape) return {};
    const int64_t rank = std::ssize(*input->type.shape);
    const int64_t axis = concat.attributes.get_int("axis", 0);
    if (axis < -rank || axis >= rank) return {};
    const auto length = (*input->type.shape)[normalize_axis(axis, rank)].constant();
    if (!length) return {};
    lengths.push_back(*length);
  }
  return lengths;
}

/// Whether the shapes are equal but for one axis, along which a cache may grow.
bool may_continue(const Tensor& input, const Tensor& output) {
  if (input.type() != output.type() || input.rank() != output.rank()) return false;
  int differences = 0;
  for (int axis = 0; axis < input.rank(); ++axis)
    differences += input.dim(axis) != output.dim(axis);
  return differences <= 1;
}

bool is_named_as_state(const std::string& name) {
  constexpr std::array kWords{"state", "cache", "present", "past", "memory"};
  const std::string lower = lower_case(name);
  return std::ranges::any_of(kWords,
                             [&](const char* word) { return lower.find(word) != lower.npos; });
}

/// Whether the graph shows it: an input with more appended, or what a recurrent or attention layer
/// gives beside its result.
bool is_built_as_state(const Value& output) {
  const Value& source = source_of(output);
  const Node* node = source.producer();
  if (!node) return false;
  const auto is_carried = [](const Value& value) {
    const Node* maker = value.producer();
    return maker && maker->output() != &value &&
           (role_of(*maker) == Role::kRecurrent || maker->op_type.ends_with("Attention"));
  };
  if (!node->is("Concat")) return is_carried(source);
  return node->input(0) &&
         (source_of(*node->input(0)).is_input() || is_carried(source_of(*node->input(0))));
}

}  // namespace

const Value& Study::value(size_t probe) const {
  const Probe& judged = probes.judged[probe];
  return judged.is_model_output ? *model.graph().outputs()[probe] : *model.find_value(judged.name);
}

const Tensor* Study::example(size_t probe) const {
  const Tensor* largest = nullptr;
  for (const Trace& trace : traces) {
    for (const Tensor& tensor : trace.judged[probe]) {
      if (!largest || tensor.size() > largest->size()) largest = &tensor;
    }
  }
  return largest;
}

Origin origin_of(const Value& value) {
  Origin origin;
  origin.node = source_of(value, &origin.is_transposed).producer();
  return origin;
}

bool is_squashed(const Value& value) {
  std::vector<const Value*> reached{&value};
  for (size_t next = 0; next < std::min(reached.size(), 4 * kMostSteps); ++next) {
    const Node* node = reached[next] ? source_of(*reached[next]).producer() : nullptr;
    if (!node || role_of(*node) == Role::kWeighted || role_of(*node) == Role::kReadsShape) continue;
    if (is_among(*node, {"Sigmoid", "Softmax", "HardSigmoid"})) return true;
    const size_t followed = std::min(node->inputs().size(), kMostParts);
    reached.insert(reached.end(), node->inputs().begin(), node->inputs().begin() + followed);
  }
  return false;
}

std::vector<Part> parts_of(const Study& study, size_t probe) {
  const Value& whole = study.value(probe);
  const Shape& shape = study.example(probe)->shape();
  const Node* concat = origin_of(whole).node;
  if (!concat || !concat->is("Concat") || concat->inputs().size() > kMostParts) {
    return {{{probe}, &whole}};
  }
  const std::vector<int64_t> lengths = joined_lengths(*concat);
  int64_t total = 0;
  for (const int64_t length : lengths) total += length;
  // After a Transpose or a Reshape, the axis is known by its length.
  int64_t axis = concat->attributes.get_int("axis", 0);
  axis += axis < 0 ? std::ssize(shape) : 0;
  const bool is_in_place = !origin_of(whole).is_transposed && axis >= 0 &&
                           axis < std::ssize(shape) && shape[axis] == total;
  if (!is_in_place) axis = std::ranges::find(shape, total) - shape.begin();
  if (total == 0 || (!is_in_place && std::ranges::count(shape, total) != 1)) {
    return {{{probe}, &whole}};
  }
  std::vector<Part> parts;
  int64_t begin = 0;
  for (size_t i = 0; i < lengths.size(); begin += lengths[i++]) {
    const View::Slice slice{static_cast<int>(axis), begin, begin + lengths[i]};
    if (lengths[i] > 0) parts.push_back({{.probe = probe, .slice = slice}, concat->input(i)});
  }
  return parts;
}

std::vector<bool> find_states(const Study& study) {
  const Graph& graph = study.model.graph();
  // The first input and output are the data and the result, though their shapes may be equal.
  std::vector<std::pair<std::string, const Tensor*>> inputs;
  for (size_t i = 1; i < graph.inputs().size(); ++i) {
    const auto fed = study.feeds.find(graph.inputs()[i]->name());
    if (fed != study.feeds.end() && fed->second.is_tensor()) {
      inputs.emplace_back(fed->first, &fed->second.tensor());
    }
  }
  std::vector<bool> is_state(graph.outputs().size());
  for (size_t i = 1; i < is_state.size(); ++i) {
    const Tensor* example = study.example(i);
    if (!example) continue;
    const Value& output = *graph.outputs()[i];
    const std::string& name = graph.output_slots[i].name;
    const bool is_named = is_named_as_state(name);
    const bool is_built = is_built_as_state(output);
    const bool is_fed_back = std::ranges::any_of(inputs, [&](const auto& input) {
      return (is_named || is_built || name.starts_with(input.first) ||
              name.ends_with(input.first)) &&
             may_continue(*input.second, *example);
    });
    // A decoder's first step makes a cache without taking one, and reads it itself.
    is_state[i] = is_fed_back || (is_named && example->rank() == 4 && output.uses().size() > 1);
  }
  return is_state;
}

}  // namespace onnxquant
