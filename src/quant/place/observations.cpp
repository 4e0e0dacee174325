#include "observations.h"

#include <algorithm>

#include "graph_queries.h"

namespace onnxquant {

Observations::Observations(const Model& model, const Statistics& statistics)
    : statistics_(statistics),
      records_(model.value_id_limit()),
      elements_(model.value_id_limit()),
      trips_(model.value_id_limit(), 1) {
  for (const Value* input : model.graph().inputs()) observe(*input);
  model.graph().for_each_node([&](const Node& node) {
    for (const Node::Subgraph& subgraph : node.subgraphs()) {
      for (const Value* input : subgraph.graph->inputs()) observe(*input);
    }
    for (const Value* output : node.outputs()) {
      if (output) observe(*output);
    }
  });
}

const Value& Observations::recorded_as(const Value& value) const {
  const Value* current = &value;
  // Clamps in a row are rare, and following a long row from each of its values would be slow.
  for (int step = 0; step < 4 && !statistics_.find(current->name()); ++step) {
    const Node* user = current->only_user();
    if (!user || !(user->is("Relu") || user->is("Clip")) || !user->output()) break;
    current = user->output();
  }
  return *current;
}

void Observations::observe(const Value& value) {
  const TensorStatistics* record = statistics_.find(recorded_as(value).name());
  records_[value.id()] = record;
  double& elements = elements_[value.id()];
  double& trips = trips_[value.id()];
  if (record) {
    const double observations = static_cast<double>(record->observations);
    elements =
        static_cast<double>(record->elements + record->non_finite) / std::max(observations, 1.0);
    trips = observations / std::max<double>(statistics_.samples, 1);
    return;
  }
  if (!value.producer() || !may_be_float(&value)) return;
  for (const Value* input : value.producer()->inputs()) {
    if (!input || elements_[input->id()] <= elements) continue;
    elements = elements_[input->id()];
    trips = trips_[input->id()];
  }
  if (const auto dims = value.type.shape ? constant_dims(*value.type.shape) : std::nullopt) {
    elements = 1;
    for (const int64_t dim : *dims) elements *= static_cast<double>(dim);
  }
}

std::optional<FloatReason> Observations::obstacle(const Value& value) const {
  const TensorStatistics* seen = record(value);
  if (!seen) return FloatReason::kFloatNeighbours;
  if (seen->has_values()) return {};
  if (seen->unavailable > 0) return FloatReason::kUnavailable;
  if (seen->observations == 0) return FloatReason::kNeverReached;
  return seen->non_finite > 0 ? FloatReason::kNotFinite : FloatReason::kAlwaysEmpty;
}

float Observations::magnitude(const Value& value) const {
  const Range range = record(value) ? record(value)->range() : Range{};
  return std::max(-range.min, range.max);
}

}  // namespace onnxquant
