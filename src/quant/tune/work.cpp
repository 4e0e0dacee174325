// The estimate by which tuning and verification are rationed.
#include <algorithm>

#include "onnxquant/pattern/layer.h"
#include "onnxquant/quant/tune/tuning.h"

namespace onnxquant {
namespace {

/// How many times a layer used each weight during calibration.
double positions_of(const Layer& layer, const Statistics& statistics) {
  const TensorStatistics* input = statistics.find(layer.input->name());
  if (!input) return 0;
  double positions = static_cast<double>(input->elements) / layer.input_channels;
  if (layer.kind == Layer::Kind::kConv) {
    for (const int64_t stride : layer.node->attributes.get_ints("strides")) {
      positions /= std::max<int64_t>(stride, 1);
    }
  }
  return positions;
}

double least_size(const Value& value) {
  double size = 1;
  for (const Dim& dim : value.type.shape.value_or(Dims{})) {
    size *= static_cast<double>(std::max<int64_t>(dim.lower_bound(), 1));
  }
  return size;
}

}  // namespace

double work_per_sample(const Model& model, const Statistics& statistics) {
  // A trip to memory costs about this many multiplications.
  constexpr double kPerElement = 30;
  constexpr double kPerWeight = 10;
  double of_all_samples = 0;
  double of_each = 1;
  for (const auto& [name, tensor] : statistics.tensors) {
    of_all_samples += kPerElement * static_cast<double>(tensor.elements);
  }
  model.graph().for_each_node([&](Node& node) {
    const std::optional<Layer> layer = as_layer(node);
    if (layer && layer->kind != Layer::Kind::kTable) {
      const auto weights = static_cast<double>(layer->weight->constant()->size());
      of_all_samples += positions_of(*layer, statistics) * weights;
      of_each += kPerWeight * weights;
    } else if (node.is("Softmax") && node.output()) {
      // Attention has no statistics, and its two products are the work that its scores stand for.
      constexpr double kPerScore = 256;
      of_each += kPerScore * least_size(*node.output());
    }
  });
  return of_each + of_all_samples / static_cast<double>(std::max<int64_t>(statistics.samples, 1));
}

}  // namespace onnxquant
