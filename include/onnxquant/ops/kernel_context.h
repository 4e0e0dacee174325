// Internal header: not installed, and free to change.
#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "onnxquant/compute/vector.h"
#include "onnxquant/ir/datum.h"
#include "onnxquant/ir/graph.h"

namespace onnxquant {

/// What the executor does for a kernel.
class KernelHost {
 public:
  virtual ~KernelHost() = default;
  /// Runs one of the node's subgraphs, which sees the values of the graphs around it.
  virtual std::vector<Datum> run_subgraph(const Graph& graph, std::vector<Datum> inputs) = 0;
};

/// One call of a kernel.
class KernelContext {
 public:
  KernelContext(const Node& node, std::span<Datum> inputs, KernelHost* host = nullptr);

  const Node& node() const { return node_; }
  const Attributes& attributes() const { return node_.attributes; }
  int opset() const { return node_.opset(); }

  size_t input_count() const { return inputs_.size(); }
  bool has_input(size_t index) const { return index < inputs_.size() && !inputs_[index].is_none(); }
  /// Throws if it is missing or no tensor.
  const Tensor& input(size_t index) const;
  /// Null if it is omitted.
  const Tensor* optional_input(size_t index) const;
  /// For sequences and optionals. Throws past the last input.
  const Datum& datum(size_t index) const;

  size_t output_count() const { return node_.outputs().size(); }
  bool wants_output(size_t index) const { return node_.output(index) != nullptr; }
  /// An output that the node does not have is dropped.
  void set_output(size_t index, Datum datum);
  /// Sets an uninitialized output and returns a handle to write it through.
  Tensor make_output(size_t index, DataType type, Shape shape);
  /// The same, but in the memory of an input of that type and shape which nothing else needs, if
  /// there is one. For kernels that read each element before they write its place.
  Tensor make_output_in_place(size_t index, DataType type, Shape shape);

  std::vector<Datum> run_subgraph(const Graph& graph, std::vector<Datum> inputs);

  /// Offered by the executor when output 0 goes only into a Relu or Clip.
  void offer_clamp(compute::Clamp clamp) { clamp_ = clamp; }
  /// A kernel that takes the clamp must apply it to output 0.
  std::optional<compute::Clamp> take_clamp() { return std::exchange(clamp_, std::nullopt); }

  std::span<Datum> inputs() { return inputs_; }
  std::vector<Datum>& outputs() { return outputs_; }

 private:
  const Node& node_;
  std::span<Datum> inputs_;
  KernelHost* host_;
  std::vector<Datum> outputs_;
  std::optional<compute::Clamp> clamp_;
};

}  // namespace onnxquant
