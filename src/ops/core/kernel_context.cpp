#include "onnxquant/ops/kernel_context.h"

#include "onnxquant/support/error.h"

namespace onnxquant {

KernelContext::KernelContext(const Node& node, std::span<Datum> inputs, KernelHost* host)
    : node_(node), inputs_(inputs), host_(host), outputs_(node.outputs().size()) {}

const Tensor& KernelContext::input(size_t index) const {
  require(has_input(index), "input ", index, " is missing");
  return inputs_[index].tensor();
}

const Tensor* KernelContext::optional_input(size_t index) const {
  return has_input(index) ? &input(index) : nullptr;
}

const Datum& KernelContext::datum(size_t index) const {
  require(index < inputs_.size(), "input ", index, " is missing");
  return inputs_[index];
}

void KernelContext::set_output(size_t index, Datum datum) {
  if (index < outputs_.size()) outputs_[index] = std::move(datum);
}

Tensor KernelContext::make_output(size_t index, DataType type, Shape shape) {
  Tensor tensor = Tensor::uninitialized(type, std::move(shape));
  set_output(index, tensor);
  return tensor;
}

Tensor KernelContext::make_output_in_place(size_t index, DataType type, Shape shape) {
  for (const Datum& datum : inputs_) {
    if (!datum.is_tensor()) continue;
    const Tensor& candidate = datum.tensor();
    if (candidate.is_exclusive() && candidate.type() == type && candidate.shape() == shape) {
      set_output(index, candidate);
      return candidate;
    }
  }
  return make_output(index, type, std::move(shape));
}

std::vector<Datum> KernelContext::run_subgraph(const Graph& graph, std::vector<Datum> inputs) {
  require<UnsupportedError>(host_, "a subgraph needs the executor");
  return host_->run_subgraph(graph, std::move(inputs));
}

}  // namespace onnxquant
