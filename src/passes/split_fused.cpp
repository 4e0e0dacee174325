#include "onnxquant/passes/split_fused.h"

#include <algorithm>

#include "onnxquant/io/opsets.h"
#include "onnxquant/ops/decomposition.h"
#include "onnxquant/shape/inference.h"
#include "onnxquant/support/error.h"

namespace onnxquant {

int64_t split_fused_operators(Model& model) {
  std::vector<Node*> fused;
  int opset = model.opset();
  model.graph().for_each_node([&](Node& node) {
    const Decomposition* decomposition = find_decomposition(node.domain, node.op_type);
    if (!decomposition || !decomposition->has_weights) return;
    fused.push_back(&node);
    opset = std::max(opset, decomposition->opset);
  });
  if (fused.empty()) return 0;
  raise_opset(model, opset);
  infer_shapes(model);
  int64_t count = 0;
  for (Node* node : fused) {
    try {
      decompose(*node, *find_decomposition(node->domain, node->op_type));
      ++count;
    } catch (const Error&) {
      // It stays fused. If it is malformed, the executor says so.
      continue;
    }
  }
  model.graph().remove_unused();
  return count;
}

}  // namespace onnxquant
