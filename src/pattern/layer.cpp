#include "onnxquant/pattern/layer.h"

#include <algorithm>

#include "onnxquant/ops/operator.h"
#include "onnxquant/pattern/queries.h"

namespace onnxquant {
namespace {

bool is_float_constant(const Value* value) {
  const Tensor* tensor = value ? value->constant() : nullptr;
  return tensor && tensor->size() > 0 &&
         (tensor->type() == DataType::kFloat || is_half(tensor->type()));
}

/// Whether it holds one number, or one for each index of its last axis.
bool is_row_bias(const Value* value, int64_t channels) {
  if (!is_float_constant(value)) return false;
  const Tensor& bias = *value->constant();
  return bias.size() == 1 || (bias.size() == channels && bias.dim(-1) == channels);
}

float gemm_factor(const Node& node, std::string_view attribute) {
  return node.is("Gemm") ? node.attributes.get_float(attribute, 1) : 1;
}

Value* weight_of(const Node& node) {
  Value* tied = node.is("MatMul") ? transposed_weights(node.input(1)) : nullptr;
  return tied ? tied : node.input(1);
}

Layer layer_of(Node& node, Layer::Kind kind) {
  return {.kind = kind,
          .node = &node,
          .input = node.input(0),
          .weight = weight_of(node),
          .is_transposed = weight_of(node) != node.input(1),
          .output = node.output()};
}

std::optional<Layer> as_convolution(Node& node) {
  const bool transposed = node.is("ConvTranspose");
  const Tensor& weight = *node.constant_input(1);
  Layer layer = layer_of(node, transposed ? Layer::Kind::kConvTranspose : Layer::Kind::kConv);
  layer.groups = node.attributes.get_int("group", 1);
  if (weight.rank() < 3 || layer.groups < 1 || weight.dim(0) % layer.groups != 0) return {};
  layer.input_axis = layer.output_axis = 1;
  layer.input_channels = weight.dim(1) * layer.groups;
  layer.output_channels = weight.dim(0);
  layer.taps = weight.size() / weight.dim(0) / weight.dim(1);
  if (transposed) {
    std::swap(layer.weight_axis, layer.weight_input_axis);
    std::swap(layer.input_channels, layer.output_channels);
  }
  if (is_float_constant(node.input(2)) && node.constant_input(2)->size() == layer.output_channels) {
    layer.bias = node.input(2);
  }
  return layer;
}

void find_bias_add(Layer& layer) {
  Node* add = layer.output->only_user();
  if (!add || !add->is("Add") || &add->graph() != &layer.node->graph() || !add->output()) return;
  Value* other = add->input(add->input(0) == layer.output ? 1 : 0);
  if (!is_row_bias(other, layer.output_channels)) return;
  // A bias with more axes than the product would change the result's shape.
  const auto& shape = layer.output->type.shape;
  if (other->constant()->rank() > (shape ? std::ssize(*shape) : 1)) return;
  layer.bias = other;
  layer.bias_add = add;
  layer.output = add->output();
}

std::optional<Layer> as_matrix(Node& node) {
  const Tensor& weight = *weight_of(node)->constant();
  const bool is_gemm = node.is("Gemm");
  if (weight.rank() < 2 || (is_gemm && weight.rank() > 2)) return {};
  Layer layer = layer_of(node, Layer::Kind::kMatrix);
  layer.weight_axis = weight.rank() - 1;
  layer.weight_input_axis = weight.rank() - 2;
  if (layer.is_transposed || (is_gemm && node.attributes.get_int("transB", 0))) {
    std::swap(layer.weight_axis, layer.weight_input_axis);
  }
  if (is_gemm && node.attributes.get_int("transA", 0)) layer.input_axis = 0;
  layer.input_channels = weight.dim(layer.weight_input_axis);
  layer.output_channels = weight.dim(layer.weight_axis);
  if (!is_gemm) {
    find_bias_add(layer);
  } else if (is_row_bias(node.input(2), layer.output_channels)) {
    layer.bias = node.input(2);
  }
  return layer;
}

std::optional<Layer> as_table(Node& node) {
  if (!is_float_constant(node.input(0))) return {};
  const Tensor& table = *node.constant_input(0);
  const int64_t axis = node.attributes.get_int("axis", 0);
  if (table.rank() != 2 || (axis != 0 && axis != -2)) return {};
  Layer layer = layer_of(node, Layer::Kind::kTable);
  std::swap(layer.input, layer.weight);
  layer.weight_index = 0;
  layer.input_channels = table.dim(0);
  layer.output_channels = table.dim(1);
  return layer;
}

}  // namespace

bool Layer::is_depthwise() const {
  return groups > 1 && groups == input_channels && groups == output_channels;
}

bool Layer::is_plain_product() const {
  return kind == Kind::kMatrix && input_axis == -1 && weight->constant()->rank() == 2;
}

float Layer::alpha() const { return gemm_factor(*node, "alpha"); }

Tensor Layer::float_weights() const {
  Tensor weights = weight->constant()->cast(DataType::kFloat);
  const float factor = alpha();
  if (factor == 1) return weights;
  weights = weights.clone();
  for (float& value : weights.mutable_values<float>()) value *= factor;
  return weights;
}

std::vector<float> Layer::float_bias() const {
  std::vector<float> values = bias ? bias->constant()->to_floats() : std::vector<float>{0};
  const float beta = gemm_factor(*node, "beta");
  for (float& value : values) value *= beta;
  values.resize(output_channels, float{values[0]});
  return values;
}

std::optional<Layer> as_layer(Node& node) {
  if (!node.input(0) || !node.input(1) || !node.output() || !find_operator(node)) return {};
  if (node.is("Gather")) return as_table(node);
  if (!is_float_constant(weight_of(node))) return {};
  if (node.is("Conv") || node.is("ConvTranspose")) return as_convolution(node);
  if (node.is("MatMul") || node.is("Gemm")) return as_matrix(node);
  return {};
}

std::vector<Layer> layers_of(Node& node) {
  if (const std::optional<Layer> layer = as_layer(node)) return {*layer};
  if (role_of(node) != Role::kRecurrent) return {};
  std::vector<Layer> both;
  for (const int index : {1, 2}) {
    if (!is_float_constant(node.input(index)) || node.constant_input(index)->rank() != 3) return {};
    const Shape& shape = node.constant_input(index)->shape();
    both.push_back({.kind = Layer::Kind::kRecurrent,
                    .node = &node,
                    .weight = node.input(index),
                    .weight_index = index,
                    .weight_axis = 1,
                    .weight_input_axis = 2,
                    .input_channels = shape[0] * shape[2],
                    .output_channels = shape[0] * shape[1],
                    .groups = shape[0]});
  }
  return both;
}

}  // namespace onnxquant
