#pragma once

#include <vector>

#include "onnxquant/samples/sample_source.h"
#include "target.h"

namespace onnxquant {

/// An input whose negative dims are free.
inline DeclaredType declared(DataType element, const Shape& shape) {
  DeclaredType type{element, std::vector<DeclaredDim>()};
  for (const int64_t size : shape)
    type.shape->push_back({size < 0 ? std::nullopt : std::optional(size)});
  return type;
}

/// Inputs that take an array whole, cut it into samples, or join its rows into batches.
inline std::vector<DeclaredType> assorted_inputs() {
  using enum DataType;
  return {{},
          declared(kFloat, {-1, 3}),
          declared(kFloat, {3}),
          declared(kFloat, {4, 3}),
          declared(kFloat16, {1, -1, -1}),
          declared(kInt32, {1, 3}),
          declared(kString, {1, 3}),
          {.element = kFloat, .is_sequence = true, .is_optional = true}};
}

/// Reads a few of a file's samples for a model whose input x has each of the types in turn, and
/// which may have a second input, `mask`.
inline void read_samples(const SampleOptions& options, const std::vector<DeclaredType>& inputs,
                         bool has_mask = false) {
  for (const DeclaredType& input : inputs) {
    const Model model;
    model.graph().add_input("x").declared = input;
    if (has_mask) model.graph().add_input("mask").declared = declared(DataType::kInt64, {-1});
    unless_refused([&] {
      const auto source = open_samples(options, model, {.is_evidence = false}).source;
      for (const size_t index : {size_t{0}, source->size() / 2, source->size() - 1})
        source->load(index);
    });
  }
}

}  // namespace onnxquant
