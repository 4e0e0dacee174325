#pragma once

#include <optional>
#include <vector>

#include "onnxquant/ops/shape_context.h"

/// For operators that take sizes or axes as inputs.
namespace onnxquant {

/// The number of elements of an input, if it is constant and no more than `most`.
std::optional<size_t> small_size(const ShapeContext& context, size_t index, size_t most);

/// An input's elements, which the kernel refuses if negative. Those whose values are not known
/// become data-dependent dims. Empty if not even their number is known.
std::optional<Dims> input_sizes(ShapeContext& context, size_t index);

/// Maps each axis into [0, rank). Throws if one is out of range or repeated.
std::vector<int64_t> distinct_axes(std::vector<int64_t> axes, size_t rank);

/// 0, 1, ..., count - 1.
std::vector<int64_t> first_axes(size_t count);

}  // namespace onnxquant
