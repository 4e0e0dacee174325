// The constants that stand in for float weights, each stored once however many layers read it.
#pragma once

#include <map>
#include <string_view>
#include <tuple>
#include <vector>

#include "onnxquant/ir/model.h"
#include "onnxquant/quant/plan/format.h"
#include "writer.h"

namespace onnxquant {

class StoredWeights {
 public:
  explicit StoredWeights(Model& model) : model_(model) {}

  /// A constant in the graph of `original`, and named after it.
  Value& keep(const Value& original, std::string_view suffix, Tensor tensor);
  /// The same for weights, given as signed steps.
  Value& integers(const Value& original, const Tensor& steps, const Format& format);
  Value& zero_points(const Shape& shape, const Format& format);
  /// The floats that the weights stand for, computed in the graph of `original`. Runtimes fold this
  /// Cast and Mul when they load the model, while they would keep a DequantizeLinear.
  Value& restored(const Value& original, const Tensor& steps, const Format& format, Tensor scales);
  /// A node on what the functions above return, made once. Runtimes fold it too.
  Value& derived(std::string_view op_type, Value& input, Value* operand = nullptr);

  /// Integers of that format as signed steps in float32.
  static Value& float_steps(const Writer& writer, Value& integers, const Format& format);

 private:
  Model& model_;
  std::map<ValueId, std::vector<Value*>> made_from_;
  std::map<std::pair<Shape, DataType>, Value*> zero_points_;
  std::map<std::tuple<std::string_view, Value*, Value*>, Value*> derived_;
};

}  // namespace onnxquant
