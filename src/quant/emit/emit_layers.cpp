#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "emit_stages.h"
#include "graph_queries.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/support/text.h"
#include "stored_weights.h"
#include "writer.h"

namespace onnxquant {
namespace {

constexpr DataType kFloat = DataType::kFloat;

Tensor scales_of(const LayerPlan& planned) {
  return planned.per_channel ? Tensor::vector(planned.scales) : Tensor::scalar(planned.scales[0]);
}

/// The scales, shaped to broadcast along an axis of a tensor of that rank.
Tensor scales_along(const LayerPlan& planned, int axis, int rank) {
  Shape shape(rank - axis, 1);
  shape[0] = std::ssize(planned.scales);
  return Tensor::of(shape, planned.scales);
}

Attributes axis_of(const LayerPlan& planned, int axis) {
  return planned.per_channel ? Attributes{{"axis", int64_t{axis}}} : Attributes{};
}

/// ONNX Runtime would fuse the MatMul and this Add into a Gemm that it runs in float.
bool is_followed_by_foreign_add(const Layer& layer) {
  const Node* add = only_local_user(*layer.output);
  if (!layer.node->is("MatMul") || layer.bias_add || !add || !add->is("Add")) return false;
  return !std::ranges::all_of(add->inputs(), [](const Value* input) {
    return input && input->type.shape && input->type.shape->size() > 2;
  });
}

class LayerWriter {
 public:
  LayerWriter(const Layer& layer, const LayerPlan& planned, const Plan& plan, StoredWeights& stored)
      : layer_(layer),
        planned_(planned),
        plan_(plan),
        stored_(stored),
        node_(*layer.node),
        name_(layer.weight->name()),
        here_(Writer::before(node_)) {}

  void write_static() {
    detach_gemm_addend();
    Tensor weights = planned_.weights;
    if (planned_.rewrite == Rewrite::kPadInputChannels) weights = pad_input_channels(weights);
    if (planned_.rewrite == Rewrite::kRepeatInputChannels) repeat_input_channels();
    if (layer_.is_grouped_transpose() && planned_.per_channel) return write_grouped_transpose();
    dequantize(integers(weights, layer_.is_transposed), scales_of(planned_),
               axis_of(planned_, layer_.is_transposed ? 1 : layer_.weight_axis));
    if (has_bias() || (planned_.integer_bias && is_followed_by_foreign_add(layer_))) {
      set_bias(planned_.integer_bias ? integer_bias() : float_bias());
    }
    node_.attributes.erase("alpha");
    node_.attributes.erase("beta");
  }

  void write_weights_only() {
    if (layer_.kind == Layer::Kind::kConv && (layer_.bias || !node_.input(2))) {
      // Runtimes fold the Cast, and then the Mul and the Add, back into the convolution.
      Value& integers = stored_.keep(*layer_.weight, "_q", planned_.weights);
      node_.set_inputs({node_.input(0), &here_.cast(integers, kFloat)});
      std::vector<float> all = planned_.scales;
      all.resize(layer_.output_channels, planned_.scales[0]);
      Value& scales = stored_.keep(*layer_.weight, "_scale", over_channels(all));
      append_bias(
          Writer::after(*node_.output()).append("Mul", *node_.output(), scales, "_unscaled"));
      return;
    }
    detach_gemm_addend();
    node_.set_input(1, &restored_weights());
    if (has_bias()) set_bias(float_bias());
    node_.attributes.erase("alpha");
    node_.attributes.erase("beta");
  }

  /// Looks the rows up first, so that only they are converted.
  void write_table() {
    Value& rows = *node_.output();
    Value* scales =
        &stored_.keep(*layer_.weight, "_scale",
                      planned_.per_channel ? scales_along(planned_, 0, 2) : scales_of(planned_));
    if (planned_.per_channel) {
      scales = &here_.add("Gather", {scales, node_.input(1)}, cat(rows.name(), "_scale"), kFloat);
    }
    node_.set_input(0, &stored_.keep(*layer_.weight, "_q", planned_.weights));
    scale_result(*scales, DataType::kInt8);
  }

  void write_dynamic(const Node& quantizer) {
    detach_gemm_addend();
    Value* data = quantizer.output(0);
    if (layer_.input_axis == 0) {
      data = &here_.add("Transpose", {data}, cat(data->name(), "_transposed"), DataType::kUint8);
    }
    Value& weight_scales = stored_.keep(*layer_.weight, "_scale", scales_of(planned_));
    Value& scales = here_.add("Mul", {quantizer.output(1), &weight_scales},
                              cat(node_.output()->name(), "_scale"), kFloat);
    node_.set_inputs({data,
                      &integers(planned_.weights, layer_.weight_axis < layer_.weight_input_axis),
                      quantizer.output(2),
                      &stored_.zero_points(weight_scales.constant()->shape(), plan_.weight_type)});
    append_bias(scale_result(scales, DataType::kInt32));
    node_.op_type = "MatMulInteger";
    node_.attributes = {};
  }

 private:
  Value& integers(const Tensor& weights, bool transposed) const {
    if (transposed && !planned_.is_tied) {
      return stored_.weights(*layer_.weight, transpose(weights, {1, 0}), plan_.weight_type);
    }
    Value& stored = stored_.weights(*layer_.weight, weights, plan_.weight_type);
    return transposed ? stored_.derived("Transpose", stored) : stored;
  }

  void dequantize(Value& integers, Tensor factors, Attributes axis) const {
    Value& scales = stored_.keep(*layer_.weight, "_scale", std::move(factors));
    Value& zero_points = stored_.zero_points(scales.constant()->shape(), plan_.weight_type);
    node_.set_input(1, &here_.add("DequantizeLinear", {&integers, &scales, &zero_points},
                                  cat(name_, "_dq"), kFloat, std::move(axis)));
  }

  /// No one axis of its weights holds the output channels. So they take the largest scale, and the
  /// result is multiplied by each channel's share of that.
  void write_grouped_transpose() const {
    const float largest = std::ranges::max(planned_.scales);
    dequantize(integers(planned_.weights, false), Tensor::scalar(largest), {});
    std::vector<float> shares = planned_.scales;
    for (float& share : shares) share /= largest;
    node_.set_inputs({node_.input(0), node_.input(1)});
    Value& factors = here_.constant(cat(name_, "_shares"), over_channels(shares));
    Value& result =
        Writer::after(*node_.output()).append("Mul", *node_.output(), factors, "_unscaled");
    append_bias(result);
  }

  Value& restored_weights() const {
    const Value& original = *layer_.weight;
    const Tensor& weights = planned_.weights;
    if (layer_.is_grouped_transpose() && planned_.per_channel) {
      const int64_t groups = layer_.groups;
      Value& grouped = stored_.restored(
          original,
          weights.reshaped({groups, weights.dim(0) / groups, weights.dim(1), layer_.taps}),
          Tensor::of({groups, 1, weights.dim(1), 1}, planned_.scales));
      return stored_.derived("Reshape", grouped,
                             &stored_.keep(original, "_shape", Tensor::vector(weights.shape())));
    }
    Value& floats = stored_.restored(original, weights,
                                     scales_along(planned_, layer_.weight_axis, weights.rank()));
    return layer_.is_transposed ? stored_.derived("Transpose", floats) : floats;
  }

  bool has_bias() const { return layer_.bias || !planned_.bias.empty(); }
  std::string bias_name() const { return layer_.bias ? layer_.bias->name() : cat(name_, "_bias"); }
  std::vector<float> bias_values() const {
    return planned_.bias.empty() ? layer_.float_bias() : planned_.bias;
  }

  /// Shaped to broadcast over the layer's output.
  Tensor over_channels(const std::vector<float>& values) const {
    Shape shape(layer_.output_axis == 1 ? planned_.weights.rank() - 1 : 1, 1);
    shape[0] = std::ssize(values);
    return Tensor::of(shape, values);
  }

  void append_bias(Value& product) const {
    if (!has_bias() || layer_.bias_add) return;
    Value& bias = here_.constant(cat(bias_name(), "_added"), over_channels(bias_values()));
    Writer::after(product).append("Add", product, bias, "_unbiased");
  }

  Value& float_bias() const {
    return stored_.keep(layer_.bias ? *layer_.bias : *layer_.weight, "_bias",
                        Tensor::vector(bias_values()));
  }

  Value& integer_bias() const {
    const float input_scale = input_scale_of(planned_, plan_);
    std::vector<float> scales = planned_.scales;
    for (float& scale : scales) scale *= input_scale;
    std::vector<int32_t> steps;
    for (const float value : bias_values()) {
      const double exact = double{value} / scales[steps.size() % scales.size()];
      const double bounded =
          std::isnan(exact) ? 0 : std::clamp<double>(exact, INT32_MIN, INT32_MAX);
      steps.push_back(static_cast<int32_t>(std::nearbyint(bounded)));
    }
    const Tensor scale = planned_.per_channel ? Tensor::vector(scales) : Tensor::scalar(scales[0]);
    return here_.add("DequantizeLinear",
                     {&here_.constant(cat(bias_name(), "_q"), Tensor::vector(steps)),
                      &here_.constant(cat(bias_name(), "_scale"), scale)},
                     cat(bias_name(), "_dq"), kFloat, axis_of(planned_, 0));
  }

  void set_bias(Value& bias) const {
    if (Node* add = layer_.bias_add) {
      add->set_inputs({node_.output(), &bias});
    } else if (node_.is("MatMul")) {
      Writer::after(*node_.output()).append("Add", *node_.output(), bias, "_unbiased");
    } else {
      node_.set_input(2, &bias);
    }
  }

  /// A Gemm's third input that is no bias is added afterwards, since no integer kernel takes it.
  void detach_gemm_addend() const {
    Value* addend = node_.input(2);
    if (!node_.is("Gemm") || !addend || layer_.bias) return;
    if (const float beta = node_.attributes.get_float("beta", 1); beta != 1) {
      addend =
          &here_.add("Mul", {addend, &here_.constant(cat(name_, "_beta"), Tensor::scalar(beta))},
                     cat(addend->name(), "_scaled"), kFloat);
    }
    node_.set_inputs({node_.input(0), node_.input(1)});
    Writer::after(*node_.output()).append("Add", *node_.output(), *addend, "_product");
  }

  /// Follows the node, which now makes integers, with their conversion.
  Value& scale_result(Value& scales, DataType type) const {
    Value& integers = *node_.output();
    const Writer after = Writer::after(integers);
    Value& result = after.append("Mul", integers, scales, "_q");
    integers.type.element = type;
    integers.declared = {};
    result.producer()->set_input(0, &Writer::before(*result.producer()).cast(integers, kFloat));
    return result;
  }

  /// Applies an operator to the integers behind the layer's input.
  void rearrange_input(std::string_view op_type, Tensor argument, Attributes attributes) const {
    const Node& restore = *node_.input(0)->producer();
    Value& integers = *restore.input(0);
    const std::string name = cat(integers.name(), "_widened");
    std::vector<Value*> inputs{&integers, &here_.constant(cat(name, "_by"), std::move(argument))};
    if (op_type == "Pad") inputs.push_back(restore.input(2));
    Value& wider = here_.add(op_type, inputs, name, integers.type.element, std::move(attributes));
    node_.set_input(0, &here_.add("DequantizeLinear", {&wider, restore.input(1), restore.input(2)},
                                  cat(name, "_dq"), kFloat));
  }

  Tensor pad_input_channels(const Tensor& weights) const {
    Shape shape = weights.shape();
    shape[1] = (shape[1] + 3) / 4 * 4;
    std::vector<int64_t> pads(2 * shape.size());
    pads[shape.size() + 1] = shape[1] - weights.dim(1);
    rearrange_input("Pad", Tensor::vector(pads), {});
    Tensor padded = Tensor::zeros(DataType::kInt8, shape);
    const int64_t row = weights.size() / shape[0];
    for (int64_t output = 0; output < shape[0]; ++output) {
      std::memcpy(padded.mutable_bytes() + output * (padded.size() / shape[0]),
                  weights.bytes().data() + output * row, row);
    }
    return padded;
  }

  void repeat_input_channels() const {
    std::vector<int32_t> sources(layer_.output_channels);
    for (int64_t i = 0; i < layer_.output_channels; ++i) {
      sources[i] = static_cast<int32_t>(i / (layer_.output_channels / layer_.groups));
    }
    rearrange_input("Gather", Tensor::vector(sources), {{"axis", int64_t{1}}});
    node_.attributes.set("group", layer_.output_channels);
  }

  const Layer& layer_;
  const LayerPlan& planned_;
  const Plan& plan_;
  StoredWeights& stored_;
  Node& node_;
  std::string name_;
  Writer here_;
};

/// One DynamicQuantizeLinear for each value in each graph, before the first layer that reads it.
class DynamicQuantizers {
 public:
  const Node& for_input_of(Node& reader) {
    Value& input = *reader.input(0);
    Node*& node = made_[{input.id(), reader.graph().sink().id()}];
    if (node) return *node;
    node = Writer::before(reader)
               .add("DynamicQuantizeLinear", {&input}, cat(input.name(), "_q"), DataType::kUint8)
               .producer();
    node->add_output(cat(input.name(), "_scale")).type.element = kFloat;
    node->add_output(cat(input.name(), "_zero_point")).type.element = DataType::kUint8;
    return *node;
  }

 private:
  std::map<std::pair<ValueId, NodeId>, Node*> made_;
};

}  // namespace

void emit_layers(Model& model, const Plan& plan, std::span<const Layer> layers) {
  StoredWeights stored(model);
  DynamicQuantizers quantizers;
  for (size_t i = 0; i < layers.size(); ++i) {
    const LayerPlan& planned = plan.layers[i];
    LayerWriter writer(layers[i], planned, plan, stored);
    if (layers[i].kind == Layer::Kind::kTable) {
      writer.write_table();
    } else if (planned.mode == LayerMode::kStatic) {
      writer.write_static();
    } else if (planned.mode == LayerMode::kDynamic) {
      writer.write_dynamic(quantizers.for_input_of(*layers[i].node));
    } else {
      writer.write_weights_only();
    }
  }
}

}  // namespace onnxquant
