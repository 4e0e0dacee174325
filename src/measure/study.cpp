#include "study.h"

#include <algorithm>

#include "onnxquant/ops/operator.h"
#include "onnxquant/pattern/flow.h"
#include "onnxquant/pattern/queries.h"

namespace onnxquant {
namespace {

/// Bounds the walk back from an output.
constexpr size_t kMostSteps = 256;
constexpr size_t kMostParts = 16;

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
  for (size_t next = 0; next < std::min(reached.size(), kMostSteps); ++next) {
    const Node* node = reached[next] ? source_of(*reached[next]).producer() : nullptr;
    if (!node || role_of(*node) == Role::kWeighted || role_of(*node) == Role::kReadsShape) continue;
    if (is_one_of(*node, {"Sigmoid", "Softmax", "HardSigmoid"})) return true;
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
  Feeds outputs;
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const std::vector<Tensor>& made = study.traces[0].judged[i];
    if (!made.empty()) outputs[graph.output_slots[i].name] = made[0];
  }
  StateLinks links = possible_states(study.model);
  const bool grows = has_growing_cache(links, study.feeds, outputs);
  std::erase_if(links, [&](const StateLink& link) {
    return !grows || !differs_in_at_most(1, link, study.feeds, outputs);
  });
  links.insert(links.end(), study.fed_back.begin(), study.fed_back.end());
  // On so weak a sign, the output may well be a result too.
  std::erase_if(links, [](auto& link) { return link.sign == StateLink::Sign::kInputName; });
  std::vector<bool> is_state(graph.outputs().size());
  for (size_t i = 1; i < is_state.size(); ++i) {
    const std::string& name = graph.output_slots[i].name;
    const Tensor* example = study.example(i);
    // A decoder's first step makes a cache without taking one, and reads it itself.
    is_state[i] = std::ranges::count(links, name, &StateLink::output) > 0 ||
                  (is_named_as_state(name) && example && example->rank() == 4 &&
                   graph.outputs()[i]->uses().size() > 1);
  }
  return is_state;
}

}  // namespace onnxquant
