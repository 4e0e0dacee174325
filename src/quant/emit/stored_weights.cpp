#include "stored_weights.h"

#include "onnxquant/support/text.h"

namespace onnxquant {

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

Value& StoredWeights::integers(const Value& original, const Tensor& steps, const Format& format) {
  return keep(original, "_q", format.stored(steps));
}

Value& StoredWeights::zero_points(const Shape& shape, const Format& format) {
  Value*& value = zero_points_[{shape, format.type}];
  if (!value) {
    value =
        &model_.graph().add_constant("weight_zero_point", format.filled(shape, format.middle()));
  }
  return *value;
}

Value& StoredWeights::float_steps(const Writer& writer, Value& integers, const Format& format) {
  Value& floats = writer.cast(integers, DataType::kFloat);
  if (format.middle() == 0) return floats;
  Value& middle = writer.constant(cat(integers.name(), "_middle"),
                                  Tensor::scalar(static_cast<float>(format.middle())));
  return writer.add("Sub", {&floats, &middle}, cat(integers.name(), "_steps"), DataType::kFloat);
}

Value& StoredWeights::restored(const Value& original, const Tensor& steps, const Format& format,
                               Tensor scales) {
  Value& stored = integers(original, steps, format);
  Value& factors = keep(original, "_scale", std::move(scales));
  Value*& value = derived_[{"Mul", &stored, &factors}];
  if (!value) {
    const Writer writer = Writer::at_start(original.graph());
    value = &writer.add("Mul", {&float_steps(writer, stored, format), &factors},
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
