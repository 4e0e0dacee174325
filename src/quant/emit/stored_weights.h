// The constants that stand in for float weights, each stored once however many layers read it.
#pragma once

#include <map>
#include <string_view>
#include <tuple>
#include <vector>

#include "onnxquant/ir/model.h"

namespace onnxquant {

class StoredWeights {
 public:
  explicit StoredWeights(Model& model) : model_(model) {}

  /// A constant in the graph of `original`, and named after it.
  Value& keep(const Value& original, std::string_view suffix, Tensor tensor);
  /// The same for symmetric int8 weights, which it converts to int8 or uint8.
  Value& weights(const Value& original, const Tensor& symmetric, DataType type);
  Value& zero_points(const Shape& shape, DataType type);
  /// The floats that int8 weights stand for, computed in the graph of `original`. Runtimes
  /// fold this Cast and Mul when they load the model, while they would keep a DequantizeLinear.
  Value& restored(const Value& original, const Tensor& symmetric, Tensor scales);
  /// A node on what the functions above return, made once. Runtimes fold it too.
  Value& derived(std::string_view op_type, Value& input, Value* operand = nullptr);

 private:
  Model& model_;
  std::map<ValueId, std::vector<Value*>> made_from_;
  std::map<std::pair<Shape, DataType>, Value*> zero_points_;
  std::map<std::tuple<std::string_view, Value*, Value*>, Value*> derived_;
};

}  // namespace onnxquant
