#pragma once

#include "onnxquant/ir/datum.h"
#include "onnxquant/ir/model.h"

namespace onnxquant {

/// Small numbers of both signs, which as indices are sometimes out of range.
inline Tensor made_up_tensor(const DeclaredType& declared, int next) {
  Shape shape;
  for (const DeclaredDim& dim : declared.shape.value_or(std::vector<DeclaredDim>(1))) {
    shape.push_back(dim.size.value_or(2));
  }
  Tensor tensor = Tensor::uninitialized(DataType::kFloat, shape);
  for (float& value : tensor.mutable_values<float>()) value = 0.75F * (2 - next++ % 5);
  return tensor.cast(declared.element);
}

inline Feeds made_up_sample(const Model& model, int seed = 0) {
  Feeds feeds;
  for (const Value* input : model.graph().inputs()) {
    const Tensor tensor = made_up_tensor(input->declared, seed);
    feeds[input->name()] =
        input->declared.is_sequence ? Datum::of_sequence({tensor, tensor}) : Datum(tensor);
  }
  return feeds;
}

}  // namespace onnxquant
