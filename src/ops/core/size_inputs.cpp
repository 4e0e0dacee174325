#include "size_inputs.h"

#include <algorithm>
#include <numeric>

#include "onnxquant/support/error.h"
#include "onnxquant/support/limits.h"

namespace onnxquant {

std::optional<size_t> small_size(const ShapeContext& context, size_t index, size_t most) {
  const Dims* shape = context.shape(index);
  const std::optional<int64_t> size = shape ? product(*shape).constant() : std::nullopt;
  if (!size || *size < 0 || static_cast<size_t>(*size) > most) return std::nullopt;
  return *size;
}

std::optional<Dims> input_sizes(ShapeContext& context, size_t index) {
  std::optional<Dims> sizes = context.contents(index);
  if (!sizes) {
    const std::optional<size_t> count = small_size(context, index, limits::kRank);
    if (!count) return std::nullopt;
    sizes.emplace(*count);
    for (Dim& size : *sizes) size = context.data_dependent_dim();
  }
  for (Dim& size : *sizes) {
    require(size.upper_bound() >= 0, "a size is negative");
    if (size.as_symbol() && size.lower_bound() < 0) size = context.data_dependent_dim(size);
  }
  return sizes;
}

std::vector<int64_t> distinct_axes(std::vector<int64_t> axes, size_t rank) {
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    *axis = normalize_axis(*axis, static_cast<int64_t>(rank));
    require(std::find(axes.begin(), axis, *axis) == axis, "axis ", *axis, " is given twice");
  }
  return axes;
}

std::vector<int64_t> first_axes(size_t count) {
  std::vector<int64_t> axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace onnxquant
