#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>

#include "emit_stages.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/support/text.h"
#include "stored_weights.h"
#include "writer.h"

namespace onnxquant {
namespace {

constexpr DataType kFloat = DataType::kFloat;

/// Shaped to broadcast along an axis of a tensor of that rank.
Tensor along(const std::vector<float>& values, int axis, int rank) {
  Shape shape(rank - axis, 1);
  shape[0] = std::ssize(values);
  return Tensor::of(shape, values);
}

class LayerWriter {
 public:
  LayerWriter(const PlannedLayer& source, const Plan& plan, StoredWeights& stored)
      : layer_(source.layer),
        planned_(source.planned),
        scheme_(*planned_.scheme),
        format_(*scheme_.weight),
        steps_(source.weights.steps),
        scales_(source.weights.scales),
        plan_(plan),
        stored_(stored),
        node_(*layer_.node),
        name_(layer_.weight->name()),
        here_(Writer::before(node_)) {}

  void write_static() {
    detach_gemm_addend();
    Tensor weights = steps_;
    if (scheme_.rewrite == Rewrite::kPadInputChannels) weights = pad_input_channels(weights);
    if (scheme_.rewrite == Rewrite::kRepeatInputChannels) repeat_input_channels();
    if (layer_.is_grouped_transpose() && planned_.is_per_channel())
      return write_grouped_transpose();
    if (scheme_.rewrite == Rewrite::kAsConvolution) return write_as_convolution();
    dequantize(integers(weights, layer_.is_transposed), scale_tensor(),
               axis_attribute(layer_.is_transposed ? 1 : layer_.weight_axis));
    if (has_bias() || scheme_.rewrite == Rewrite::kZeroBias) {
      set_bias(scheme_.integer_bias ? integer_bias() : float_bias());
    }
    node_.attributes.erase("alpha");
    node_.attributes.erase("beta");
  }

  void write_weights_only() {
    if (layer_.kind == Layer::Kind::kConv && (layer_.bias || !node_.input(2))) {
      // Runtimes fold the Cast, and then the Mul and the Add, back into the convolution.
      node_.set_inputs(
          {node_.input(0), &StoredWeights::float_steps(here_, integers(steps_, false), format_)});
      std::vector<float> all = scales_;
      all.resize(layer_.output_channels, scales_[0]);
      Value& scales = stored_.keep(*layer_.weight, "_scale", over_channels(all));
      append_bias(
          Writer::after(*node_.output()).append("Mul", *node_.output(), scales, "_unscaled"));
      return;
    }
    detach_gemm_addend();
    node_.set_input(layer_.weight_index, &restored_weights());
    if (has_bias()) set_bias(float_bias());
    node_.attributes.erase("alpha");
    node_.attributes.erase("beta");
  }

  /// Looks the rows up first, so that only they are converted.
  void write_table() {
    Value& rows = *node_.output();
    Value* scales =
        &stored_.keep(*layer_.weight, "_scale",
                      planned_.is_per_channel() ? along(scales_, 0, 2) : scale_tensor());
    if (planned_.is_per_channel()) {
      scales = &here_.add("Gather", {scales, node_.input(1)}, cat(rows.name(), "_scale"), kFloat);
    }
    node_.set_input(0, &integers(steps_, false));
    scale_result(*scales, format_.type);
  }

  void write_dynamic(const Node& quantizer) {
    detach_gemm_addend();
    if (layer_.bias_add && !planned_.bias.empty()) set_bias(float_bias());
    Value* data = quantizer.output(0);
    if (layer_.input_axis == 0) {
      data = &here_.add("Transpose", {data}, cat(data->name(), "_transposed"), DataType::kUint8);
    }
    Value& weight_scales = stored_.keep(*layer_.weight, "_scale", scale_tensor());
    Value& scales = here_.add("Mul", {quantizer.output(1), &weight_scales},
                              cat(node_.output()->name(), "_scale"), kFloat);
    node_.set_inputs({data, &integers(steps_, layer_.weight_axis < layer_.weight_input_axis),
                      quantizer.output(2),
                      &stored_.zero_points(weight_scales.constant()->shape(), format_)});
    append_bias(scale_result(scales, DataType::kInt32));
    node_.op_type = "MatMulInteger";
    node_.attributes = {};
  }

 private:
  Value& integers(const Tensor& weights, bool transposed) const {
    if (transposed && !planned_.is_tied) {
      return stored_.integers(*layer_.weight, transpose(weights, {1, 0}), format_);
    }
    Value& stored = stored_.integers(*layer_.weight, weights, format_);
    return transposed ? stored_.derived("Transpose", stored) : stored;
  }

  void dequantize(Value& integers, Tensor factors, Attributes axis) const {
    Value& scales = stored_.keep(*layer_.weight, "_scale", std::move(factors));
    Value& zero_points = stored_.zero_points(scales.constant()->shape(), format_);
    node_.set_input(1, &here_.add("DequantizeLinear", {&integers, &scales, &zero_points},
                                  cat(name_, "_dq"), kFloat, std::move(axis)));
  }

  /// No one axis of its weights holds the output channels. So they take the largest scale, and the
  /// result is multiplied by each channel's share of that.
  void write_grouped_transpose() const {
    const float largest = std::ranges::max(scales_);
    dequantize(integers(steps_, false), Tensor::scalar(largest), {});
    std::vector<float> shares = scales_;
    for (float& share : shares) share /= largest;
    node_.set_inputs({node_.input(0), node_.input(1)});
    Value& factors = here_.constant(cat(name_, "_shares"), over_channels(shares));
    Value& result =
        Writer::after(*node_.output()).append("Mul", *node_.output(), factors, "_unscaled");
    append_bias(result);
  }

  /// The rows of a matrix become a batch of pictures with one pixel.
  void write_as_convolution() const {
    Value& pixels = *node_.output();
    const int rank = static_cast<int>(pixels.type.shape->size());
    Shape shape(std::max(rank, 3), 1);
    shape[0] = layer_.output_channels;
    shape[1] = layer_.input_channels;
    const Tensor rows = layer_.weight_axis == 0 ? steps_ : transpose(steps_, {1, 0});
    dequantize(integers(rows.reshaped(shape), false), scale_tensor(), axis_attribute(0));
    if (has_bias()) node_.set_input(2, &float_bias());
    node_.op_type = "Conv";
    node_.attributes = {};

    if (Node* add = layer_.bias_add) {
      add->output()->hand_over_to(pixels);
      add->graph().remove_node(*add);
    }
    const auto rearranged = [&](const Writer& writer, Value& value, bool is_input) -> Value& {
      const std::string name = cat(value.name(), "_channels_first");
      if (rank == 2) {
        Value& axis = writer.constant(cat(name, "_axis"), Tensor::vector(Shape{2}));
        return writer.add(is_input ? "Unsqueeze" : "Squeeze", {&value, &axis}, name, kFloat);
      }
      Shape order(rank);
      std::iota(order.begin(), order.end(), 0);
      std::rotate(order.begin() + 1, is_input ? order.end() - 1 : order.begin() + 2, order.end());
      return writer.add("Transpose", {&value}, name, kFloat, {{"perm", order}});
    };
    node_.set_input(0, &rearranged(here_, *node_.input(0), true));
    Value& result = rearranged(Writer::after(pixels), pixels, false);
    pixels.hand_over_to(result);
    result.producer()->set_input(0, &pixels);
    Dims& dims = *pixels.type.shape;
    std::rotate(dims.begin() + 1, dims.end() - 1, dims.end());
    dims.resize(shape.size(), 1);
    pixels.declared = {};
  }

  Value& restored_weights() const {
    const Value& original = *layer_.weight;
    const int64_t groups = layer_.groups;
    if (layer_.is_grouped_transpose() && planned_.is_per_channel()) {
      Value& grouped = stored_.restored(
          original, steps_.reshaped({groups, steps_.dim(0) / groups, steps_.dim(1), layer_.taps}),
          format_, Tensor::of({groups, 1, steps_.dim(1), 1}, scales_));
      return stored_.derived("Reshape", grouped,
                             &stored_.keep(original, "_shape", Tensor::vector(steps_.shape())));
    }
    const Tensor scales = layer_.kind == Layer::Kind::kRecurrent
                              ? Tensor::of({groups, steps_.dim(1), 1}, scales_)
                              : along(scales_, layer_.weight_axis, steps_.rank());
    Value& floats = stored_.restored(original, steps_, format_, scales);
    return layer_.is_transposed ? stored_.derived("Transpose", floats) : floats;
  }

  Tensor scale_tensor() const {
    return planned_.is_per_channel() ? Tensor::vector(scales_) : Tensor::scalar(scales_[0]);
  }

  Attributes axis_attribute(int axis) const {
    return planned_.is_per_channel() ? Attributes{{"axis", int64_t{axis}}} : Attributes{};
  }

  bool has_bias() const { return layer_.bias || !planned_.bias.empty(); }
  std::string bias_name() const { return layer_.bias ? layer_.bias->name() : cat(name_, "_bias"); }
  std::vector<float> bias_values() const {
    return planned_.bias.empty() ? layer_.float_bias() : planned_.bias;
  }

  /// Shaped to broadcast over the layer's output.
  Tensor over_channels(const std::vector<float>& values) const {
    return along(values, 1, layer_.output_axis == 1 ? steps_.rank() : 2);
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
    const float input_scale = plan_.input_scale(planned_);
    std::vector<float> scales = scales_;
    for (float& scale : scales) scale *= input_scale;
    std::vector<int32_t> steps;
    for (const float value : bias_values()) {
      const double exact = double{value} / scales[steps.size() % scales.size()];
      const double bounded =
          std::isnan(exact) ? 0 : std::clamp<double>(exact, INT32_MIN, INT32_MAX);
      steps.push_back(static_cast<int32_t>(std::nearbyint(bounded)));
    }
    const Tensor scale =
        planned_.is_per_channel() ? Tensor::vector(scales) : Tensor::scalar(scales[0]);
    return here_.add("DequantizeLinear",
                     {&here_.constant(cat(bias_name(), "_q"), Tensor::vector(steps)),
                      &here_.constant(cat(bias_name(), "_scale"), scale)},
                     cat(bias_name(), "_dq"), kFloat, axis_attribute(0));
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
    const Writer between = Writer::before(*result.producer());
    result.producer()->set_input(0, type == format_.type
                                        ? &StoredWeights::float_steps(between, integers, format_)
                                        : &between.cast(integers, kFloat));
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
  const NodePlan& planned_;
  const Scheme& scheme_;
  const Format& format_;
  const Tensor& steps_;
  const std::vector<float>& scales_;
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

void emit_layers(Model& model, const Plan& plan, std::span<const PlannedLayer> layers) {
  StoredWeights stored(model);
  DynamicQuantizers quantizers;
  for (const PlannedLayer& each : layers) {
    LayerWriter writer(each, plan, stored);
    if (each.layer.kind == Layer::Kind::kTable) {
      writer.write_table();
    } else if (each.planned.has(Mode::kStatic)) {
      writer.write_static();
    } else if (each.planned.has(Mode::kWeightsOnly)) {
      writer.write_weights_only();
    } else if (each.layer.kind == Layer::Kind::kMatrix) {
      // Any other dynamic layer has no standard operator, and is for the target's pass to write.
      writer.write_dynamic(quantizers.for_input_of(*each.layer.node));
    }
  }
}

}  // namespace onnxquant
