#pragma once

#include <random>

#include "onnxquant/calib/calibrate.h"
#include "onnxquant/passes/prepare.h"
#include "onnxquant/quant/place/placement.h"
#include "onnxquant/quant/targets/targets.h"
#include "testing/small_graphs.h"

namespace onnxquant {

/// Built from one input, and then calibrated on noise. A node is known by its output's name.
struct SmallNetwork {
  explicit SmallNetwork(Shape input_shape) : shape(std::move(input_shape)) {
    std::vector<DeclaredDim> dims;
    dims.reserve(shape.size());
    for (const int64_t size : shape) dims.push_back({size});
    input = &float_input(model.graph(), "x", dims);
  }

  Tensor noise(const Shape& of, float deviation = 1) {
    std::vector<float> values(element_count(of));
    for (float& value : values) value = std::normal_distribution<float>(0, deviation)(random);
    return Tensor::of(of, values);
  }

  Value* constant(const Shape& of) { return &model.graph().add_constant("w", noise(of, 0.1F)); }

  Value* op(std::string_view op_type, const std::vector<Value*>& inputs, std::string_view name) {
    return &model.graph().add_op(op_type, inputs, name);
  }

  void finish(Value* output) {
    set_outputs(model.graph(), {output});
    prepare(model);
    std::vector<Feeds> feeds(4);
    for (Feeds& each : feeds) each["x"] = noise(shape);
    samples = samples_of(feeds);
    statistics = calibrate(model, *samples);
  }

  Plan place(const Harms& harms = {}) const {
    return place_static(model, statistics, target_for(options), options, harms);
  }

  NodeId id(std::string_view name) const { return model.find_value(name)->producer()->id(); }

  /// Its scheme, or else why it is float.
  std::string fate(const Plan& plan, std::string_view name) const {
    const NodePlan& planned = *plan.index(model)[id(name)];
    return planned.scheme ? planned.scheme->name() : std::string(planned.reason->code);
  }

  Shape shape;
  Model model;
  Value* input;
  std::mt19937 random{1};
  QuantOptions options;
  std::shared_ptr<const SampleSource> samples;
  Statistics statistics;
};

/// first -> relu -> second -> sum with relu -> last -> softmax.
struct ResidualNetwork : SmallNetwork {
  ResidualNetwork() : SmallNetwork({1, 64, 8, 8}) {
    const auto conv = [&](Value* from, std::string_view name) {
      return op("Conv", {from, constant({64, 64, 1, 1})}, name);
    };
    Value* relu = op("Relu", {conv(input, "first")}, "relu");
    finish(op("Softmax", {conv(op("Add", {conv(relu, "second"), relu}, "sum"), "last")}, "y"));
  }
};

}  // namespace onnxquant
