// Internal header: not installed, and free to change.
#pragma once

#include <memory>

#include "onnxquant/ir/model.h"

namespace onnxquant {

/// Sets the type of every value, in subgraphs too. It always finishes and never guesses.
void infer_shapes(Model& model);

/// Inference one node at a time, for a pass that edits the graph as it walks it in order.
class ShapeInference {
 public:
  /// Sets the types of the model's inputs.
  explicit ShapeInference(Model& model);
  ~ShapeInference();

  /// Sets the types of the node's outputs, and of all that is in its subgraphs, from the types that
  /// its inputs and captured values have now. It may be called again on a node at any depth.
  void infer(Node& node);

 private:
  class Implementation;
  std::unique_ptr<Implementation> implementation_;
};

}  // namespace onnxquant
