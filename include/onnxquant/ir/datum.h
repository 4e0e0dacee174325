// Internal header: not installed, and free to change.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "onnxquant/ir/tensor.h"

namespace onnxquant {

/// What a value holds at run time: a tensor, a sequence of tensors, or nothing. An ONNX optional
/// is its content, or nothing.
class Datum {
 public:
  Datum() = default;
  Datum(Tensor tensor) : tensor_(std::move(tensor)) {}
  static Datum of_sequence(std::vector<Tensor> tensors);

  bool is_none() const { return !is_tensor() && !is_sequence(); }
  bool is_tensor() const { return tensor_.is_defined(); }
  bool is_sequence() const { return sequence_ != nullptr; }

  /// These throw if the datum is of another kind.
  const Tensor& tensor() const;
  Tensor& tensor();
  const std::vector<Tensor>& sequence() const;
  /// Leaves the datum empty. It copies only if another datum shares the sequence.
  std::vector<Tensor> take_sequence();

 private:
  Tensor tensor_;
  std::shared_ptr<std::vector<Tensor>> sequence_;
};

/// One sample: the model's inputs by name, and any other tensor that the user supplies.
using Feeds = std::map<std::string, Datum, std::less<>>;

}  // namespace onnxquant
