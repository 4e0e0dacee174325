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

}  // namespace

const ChannelStatistics* input_channels_of(const Layer& layer, const Statistics& statistics) {
  const TensorStatistics* input = statistics.find(layer.input->name());
  if (!input || !input->channels || layer.kind == Layer::Kind::kTable) return nullptr;
  const ChannelStatistics& channels = *input->channels;
  const bool fits = channels.axis == layer.input_axis && channels.size() == layer.input_channels;
  return fits && channels.elements > 0 ? &channels : nullptr;
}

double positions_of(const Layer& layer, const Statistics& statistics) {
  const TensorStatistics* input = statistics.find(layer.input->name());
  if (!input || layer.kind == Layer::Kind::kTable) return 0;
  double positions = static_cast<double>(input->elements) / layer.input_channels;
  if (layer.kind == Layer::Kind::kConv) {
    for (const int64_t stride : layer.node->attributes.get_ints("strides")) {
      positions /= std::max<int64_t>(stride, 1);
    }
  }
  return positions;
}

double work_per_sample(const Model& model, const Statistics& statistics) {
  double work = 0;
  model.graph().for_each_node([&](Node& node) {
    if (const std::optional<Layer> layer = as_layer(node)) {
      work += positions_of(*layer, statistics) * layer->weight->constant()->size();
    }
  });
  return std::max(work / std::max<int64_t>(statistics.samples, 1), 1.0);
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
