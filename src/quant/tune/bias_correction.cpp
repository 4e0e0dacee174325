// Bias correction (Nagel and others, 2019). Rounding the weights shifts each output by the weights'
// error times the mean input, and the bias can take that back for nothing.
#include "bias_correction.h"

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
  const TensorStatistics* input = layer.input ? statistics.find(layer.input->name()) : nullptr;
  if (!input || !input->channels || layer.kind == Layer::Kind::kTable) return nullptr;
  const ChannelStatistics& channels = *input->channels;
  const bool fits = channels.axis == layer.input_axis && channels.size() == layer.input_channels;
  return fits && channels.elements > 0 ? &channels : nullptr;
}

MomentsByLayer gather_means(const Model& model, const Statistics& statistics, const Plan& plan) {
  MomentsByLayer moments;
  for (const NodePlan& planned : plan.layers()) {
    const Layer layer = layers_of(model.node(planned.node))[0];
    const ChannelStatistics* channels = input_channels_of(layer, statistics);
    if (!channels || !takes_bias(layer)) continue;
    std::vector<float>& means = moments[planned.node].means;
    for (size_t channel = 0; channel < channels->size(); ++channel) {
      means.push_back(static_cast<float>(channels->mean(channel)));
    }
  }
  return moments;
}

}  // namespace onnxquant
