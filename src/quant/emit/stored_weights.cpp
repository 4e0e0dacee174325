#include "stored_weights.h"

#include <algorithm>

#include "onnxquant/support/text.h"
#include "writer.h"

namespace onnxquant {
namespace {

constexpr int kUnsignedZero = 128;

}  // namespace

Value& StoredWeights::keep(const Value& original, std::string_view suffix, Tensor tensor) {
  constexpr size_t kMostCompared = 16;
  std::vector<Value*>& made = made_from_[original.id()];
  for (Value* earlier : made) {
    if (identical(*earlier->constant(), tensor)) return *earlier;
  }
  Value& value = original.graph().add_constant(cat(original.name(), suffix), std::move(tensor));
  if (made.size() < kMostCompared) made.push_back(&value);
  return value;
}

Value& StoredWeights::weights(const Value& original, const Tensor& symmetric, DataType type) {
  if (type == DataType::kInt8) return keep(original, "_q", symmetric);
  Tensor shifted = Tensor::uninitialized(DataType::kUint8, symmetric.shape());
  std::ranges::transform(symmetric.values<int8_t>(), shifted.mutable_data<uint8_t>(),
                         [](int8_t value) { return static_cast<uint8_t>(value + kUnsignedZero); });
  return keep(original, "_q", std::move(shifted));
}

Value& StoredWeights::zero_points(const Shape& shape, DataType type) {
  Value*& value = zero_points_[{shape, type}];
  if (!value) {
    const int zero = type == DataType::kInt8 ? 0 : kUnsignedZero;
    value = &model_.graph().add_constant("weight_zero_point", filled_bytes(type, shape, zero));
  }
  return *value;
}

Value& StoredWeights::restored(const Value& original, const Tensor& symmetric, Tensor scales) {
  Value& integers = keep(original, "_q", symmetric);
  Value& factors = keep(original, "_scale", std::move(scales));
  Value*& value = derived_[{"Mul", &integers, &factors}];
  if (!value) {
    const Writer writer = Writer::at_start(original.graph());
    value = &writer.add("Mul", {&writer.cast(integers, DataType::kFloat), &factors},
                        cat(original.name(), "_dq"), DataType::kFloat);
  }
  return *value;
}

Value& StoredWeights::derived(std::string_view op_type, Value& input, Value* operand) {
  Value*& value = derived_[{op_type, &input, operand}];
  if (!value) {
    std::vector<Value*> inputs{&input};
    if (operand) inputs.push_back(operand);
    value = &Writer::after(input).add(op_type, inputs, cat(input.name(), '_', lower_case(op_type)),
                                      input.type.element);
  }
  return *value;
}

}  // namespace onnxquant
