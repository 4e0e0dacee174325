#include "operands.h"

#include <algorithm>

namespace onnxquant {

void require_rank(const Tensor& tensor, int rank, std::string_view name) {
  require(tensor.rank() == rank, name, " must have rank ", rank, ", but has shape ",
          tensor.shape());
}

void require_shape(const Tensor& tensor, const Shape& shape, std::string_view name) {
  require(tensor.shape() == shape, name, " must have shape ", shape, ", but has ", tensor.shape());
}

void require_known_form(const Node& node, size_t inputs,
                        std::initializer_list<std::string_view> known, const Attributes& unused) {
  for (size_t i = inputs; i < node.inputs().size(); ++i) {
    require<UnsupportedError>(!node.input(i), "input ", i, " is not supported");
  }
  for (const auto& [name, value] : node.attributes.entries()) {
    const int64_t* number = std::get_if<int64_t>(&value);
    const bool is_off = number && unused.has(name) && *number == unused.get_int(name);
    if (is_off || std::ranges::count(known, name)) continue;
    fail<UnsupportedError>("the attribute ", quote(name), " is not supported");
  }
}

Dims dims_of_rank(ShapeContext& context, size_t index, size_t rank) {
  const Dims* shape = context.shape(index);
  if (!shape) return context.unknown_dims(rank);
  require(shape->size() == rank, "input ", index, " must have rank ", rank);
  return *shape;
}

size_t choice_index(const Attributes& attributes, std::string_view attribute,
                    std::initializer_list<std::string_view> names) {
  const std::string value = attributes.get_string(attribute, *names.begin());
  const auto found = std::ranges::find(names, value);
  if (found == names.end()) fail<UnsupportedError>("unknown ", attribute, ' ', quote(value));
  return found - names.begin();
}

int64_t items_per_task(int64_t elements_per_item) {
  constexpr int64_t kElementsPerTask = 1 << 16;
  return std::max<int64_t>(1, kElementsPerTask / std::max<int64_t>(1, elements_per_item));
}

}  // namespace onnxquant
