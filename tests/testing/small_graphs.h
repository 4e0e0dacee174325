#pragma once

#include <string>
#include <vector>

#include "onnxquant/ir/model.h"

namespace onnxquant {

inline Tensor floats(const std::vector<float>& values) { return Tensor::vector(values); }

inline Value& float_input(Graph& graph, std::string_view name, std::vector<DeclaredDim> shape) {
  Value& input = graph.add_input(name);
  input.declared = {.element = DataType::kFloat, .shape = std::move(shape)};
  return input;
}

inline void set_outputs(Graph& graph, const std::vector<Value*>& values) {
  for (Value* value : values) graph.add_output(*value, {value->name()});
}

inline Value& unknown_op(Graph& graph, Value& input, std::string_view output) {
  Value& value = graph.add_op("Mystery", {&input}, output);
  value.producer()->domain = "example";
  return value;
}

/// A Loop of `trips` trips whose body already has its trip number and passes its condition on.
struct SmallLoop {
  SmallLoop(Graph& graph, Value& trips, const std::vector<Value*>& state)
      : node(graph.add_node("Loop", {&trips, nullptr})), body(node.add_subgraph("body")) {
    body.add_input("trip");
    set_outputs(body, {&body.add_input("condition")});
    for (Value* value : state) {
      node.set_input(node.inputs().size(), value);
      carried.push_back(&body.add_input(value->name() + "_in"));
    }
  }

  Node& node;
  Graph& body;
  std::vector<Value*> carried;
};

}  // namespace onnxquant
