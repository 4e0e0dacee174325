#include "emit/stored_weights.h"
#include "onnxquant/ops/strides.h"
#include "passes.h"

namespace onnxquant {

void write_dynamic_lstms(Model& model, const Plan& plan) {
  // It takes an LSTM's inputs, and then the scale and zero point of W and of R.
  constexpr size_t kLstmInputs = 8;
  StoredWeights stored(model);
  for (const NodePlan& planned : plan.layers()) {
    Node& node = model.node(planned.node);
    if (!planned.has(Mode::kDynamic) || !node.is("LSTM")) continue;
    const Format& format = *planned.scheme->weight;
    for (const size_t i : {0, 1}) {
      const Value& original = *node.input(1 + i);
      const Tensor& steps = planned.weights[i].steps;
      const Tensor scales = Tensor::of({steps.dim(0), steps.dim(1)}, planned.weights[i].scales);
      node.set_input(1 + i, &stored.integers(original, transpose(steps, {0, 2, 1}), format));
      node.set_input(kLstmInputs + 2 * i, &stored.keep(original, "_scale", scales));
      node.set_input(kLstmInputs + 2 * i + 1, &stored.zero_points(scales.shape(), format));
    }
    node.op_type = "DynamicQuantizeLSTM";
    node.domain = "com.microsoft";
    node.attributes.erase("layout");
    model.opsets.emplace(node.domain, 1);
  }
}

}  // namespace onnxquant
