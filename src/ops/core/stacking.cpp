#include "stacking.h"

#include "onnxquant/ops/strides.h"

namespace onnxquant {

Tensor stack(std::vector<Tensor> parts, int64_t axis) {
  for (Tensor& part : parts) {
    Shape shape = part.shape();
    shape.insert(shape.begin() + normalize_axis(axis, part.rank() + 1), 1);
    part = part.reshaped(std::move(shape));
  }
  return concatenate(parts, axis);
}

Tensor unstack(const Tensor& source, int64_t axis, int64_t index) {
  Shape shape = source.shape();
  shape.erase(shape.begin() + normalize_axis(axis, source.rank()));
  return slice_axis(source, axis, index, index + 1).reshaped(std::move(shape));
}

}  // namespace onnxquant
