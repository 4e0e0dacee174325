#include "onnxquant/ir/datum.h"

#include <utility>

#include "onnxquant/support/error.h"

namespace onnxquant {

Datum Datum::of_sequence(std::vector<Tensor> tensors) {
  Datum datum;
  datum.sequence_ = std::make_shared<std::vector<Tensor>>(std::move(tensors));
  return datum;
}

const Tensor& Datum::tensor() const {
  require(is_tensor(), "expected a tensor, but got ", is_sequence() ? "a sequence" : "nothing");
  return tensor_;
}

Tensor& Datum::tensor() { return const_cast<Tensor&>(std::as_const(*this).tensor()); }

const std::vector<Tensor>& Datum::sequence() const {
  require(is_sequence(), "expected a sequence, but got ", is_tensor() ? "a tensor" : "nothing");
  return *sequence_;
}

std::vector<Tensor> Datum::take_sequence() {
  const std::vector<Tensor>& tensors = sequence();
  const auto owner = std::exchange(sequence_, nullptr);
  if (owner.use_count() > 1) return tensors;
  return std::move(*owner);
}

}  // namespace onnxquant
