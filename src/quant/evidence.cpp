#include "evidence.h"

#include <algorithm>

#include "onnxquant/quant/tuning.h"

namespace onnxquant {
namespace {

/// A bias would cost a MatMul that has none a node of its own.
bool takes_bias(const Layer& layer) {
  if (layer.kind == Layer::Kind::kConv) return layer.bias || !layer.node->input(2);
  if (layer.kind != Layer::Kind::kMatrix || layer.weight->constant()->rank() != 2) return false;
  return layer.bias || (layer.node->is("Gemm") && !layer.node->input(2));
}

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

const ChannelStatistics* input_channels_of(const Layer& layer, const Statistics& statistics) {
  const TensorStatistics* input = statistics.find(layer.input->name());
  if (!input || !input->channels || layer.kind == Layer::Kind::kTable) return nullptr;
  const ChannelStatistics& channels = *input->channels;
  const bool fits = channels.axis == layer.input_axis && channels.size() == layer.input_channels;
  return fits && channels.elements > 0 ? &channels : nullptr;
}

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

Evidence gather_means(const Model& model, const Statistics& statistics, const Plan& plan) {
  Evidence evidence;
  for (const LayerPlan& planned : plan.layers) {
    const Layer layer = *as_layer(model.node(planned.node));
    const ChannelStatistics* channels = input_channels_of(layer, statistics);
    if (!channels || !takes_bias(layer)) continue;
    std::vector<float>& means = evidence[planned.node].means;
    for (size_t channel = 0; channel < channels->size(); ++channel) {
      means.push_back(static_cast<float>(channels->mean(channel)));
    }
  }
  return evidence;
}

}  // namespace onnxquant
