#pragma once

#include <initializer_list>
#include <string_view>

#include "onnxquant/ops/operator.h"
#include "onnxquant/support/error.h"

namespace onnxquant {

constexpr std::string_view kMicrosoftDomain = "com.microsoft";
constexpr std::string_view kMlDomain = "ai.onnx.ml";

/// These throw an Error that calls the tensor by `name`.
void require_rank(const Tensor& tensor, int rank, std::string_view name);
void require_shape(const Tensor& tensor, const Shape& shape, std::string_view name);

/// A vendor's operator gains inputs and attributes without a new version. This throws
/// UnsupportedError if the node has an input past the first `inputs`, or an attribute that is
/// neither `known` nor, at the integer value that turns it off, among `unused`.
void require_known_form(const Node& node, size_t inputs,
                        std::initializer_list<std::string_view> known,
                        const Attributes& unused = {});

/// The dims of an input that must have this rank, unknown ones if need be.
Dims dims_of_rank(ShapeContext& context, size_t index, size_t rank);

/// The place among `names` of a string attribute's value. The first name is the default.
size_t choice_index(const Attributes& attributes, std::string_view attribute,
                    std::initializer_list<std::string_view> names);

/// The same, for an enum that is listed in the order of `names`.
template <class Enum>
Enum choice(const Attributes& attributes, std::string_view attribute,
            std::initializer_list<std::string_view> names) {
  return static_cast<Enum>(choice_index(attributes, attribute, names));
}

/// A grain for parallel_for, given roughly how many elements one item touches.
int64_t items_per_task(int64_t elements_per_item);

}  // namespace onnxquant
