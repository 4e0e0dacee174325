#pragma once

#include <initializer_list>
#include <string_view>

#include "onnxquant/ops/operator.h"
#include "onnxquant/support/error.h"

namespace onnxquant {

constexpr std::string_view kMicrosoftDomain = "com.microsoft";

/// These throw an Error that calls the tensor by `name`.
void require_rank(const Tensor& tensor, int rank, std::string_view name);
void require_shape(const Tensor& tensor, const Shape& shape, std::string_view name);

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
