#include "emit_stages.h"
#include "onnxquant/ops/strides.h"
#include "stored_weights.h"

namespace onnxquant {
namespace {

constexpr std::string_view kContribDomain = "com.microsoft";
/// DynamicQuantizeLSTM takes an LSTM's inputs, and then the scale and zero point of W and of R.
constexpr size_t kLstmInputs = 8;

}  // namespace

void emit_recurrent_layers(Model& model, const Plan& plan) {
  StoredWeights stored(model);
  for (const RecurrentPlan& planned : plan.recurrent_layers) {
    Node& node = model.node(planned.node);
    for (const size_t i : {0, 1}) {
      const Value& original = *node.input(1 + i);
      const Tensor& scales = planned.scales[i];
      if (planned.mode == LayerMode::kWeightsOnly) {
        node.set_input(1 + i, &stored.restored(original, transpose(planned.weights[i], {0, 2, 1}),
                                               scales.reshaped({scales.dim(0), scales.dim(1), 1})));
        continue;
      }
      node.set_input(1 + i, &stored.weights(original, planned.weights[i], plan.weight_type));
      node.set_input(kLstmInputs + 2 * i, &stored.keep(original, "_scale", scales));
      node.set_input(kLstmInputs + 2 * i + 1,
                     &stored.zero_points(scales.shape(), plan.weight_type));
    }
    if (planned.mode == LayerMode::kWeightsOnly) continue;
    node.op_type = "DynamicQuantizeLSTM";
    node.domain = kContribDomain;
    node.attributes.erase("layout");
    model.opsets.emplace(kContribDomain, 1);
  }
}

}  // namespace onnxquant
