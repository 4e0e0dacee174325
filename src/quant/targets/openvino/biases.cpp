// OpenVINO 2026.5 reads a convolution's shape to add its bias, and later takes any size that the
// model asks for from there. With that second reader the bias cannot fuse, and is then folded
// wrongly into the next QuantizeLinear. An Add of its own reads no shape, and fuses as well.
#include "emit/writer.h"
#include "onnxquant/pattern/queries.h"
#include "onnxquant/support/text.h"
#include "passes.h"

namespace onnxquant {

void add_biases_apart(Model& model, const Plan& plan) {
  if (plan.pairs.empty()) return;
  std::vector<Node*> layers;
  model.graph().for_each_node([&](Node& node) {
    if (!is_one_of(node, {"Conv", "ConvTranspose"}) || !node.constant_input(2) || !node.output())
      return;
    const std::optional<Dims>& dims = node.output()->type.shape;
    if (dims && dims->size() > 2 && !constant_dims(*dims)) layers.push_back(&node);
  });
  for (Node* layer : layers) {
    const Value& bias = *layer->input(2);
    Value& output = *layer->output();
    Shape shape(output.type.shape->size() - 1, 1);
    shape[0] = bias.constant()->size();
    const Writer writer = Writer::after(output);
    Value& planes = writer.constant(cat(bias.name(), "_added"), bias.constant()->reshaped(shape));
    layer->set_inputs({layer->input(0), layer->input(1)});
    writer.append("Add", output, planes, "_unbiased");
  }
}

}  // namespace onnxquant
