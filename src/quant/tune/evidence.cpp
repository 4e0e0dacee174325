#include "evidence.h"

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
