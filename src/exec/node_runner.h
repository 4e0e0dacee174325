#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "onnxquant/ops/operator.h"

namespace onnxquant {

/// Computes single nodes, by their kernel or else by their operator's function body.
class NodeRunner {
 public:
  NodeRunner();
  ~NodeRunner();

  /// `op` may be null. Safe from several threads. Throws UnsupportedError if there is no way.
  void run(const Operator* op, KernelContext& context);

 private:
  struct Body;

  const Body& body_for(KernelContext& context);

  std::mutex mutex_;
  /// By node, and the types and ranks of its inputs, on which a body may depend.
  std::map<std::vector<int>, std::unique_ptr<Body>> bodies_;
};

}  // namespace onnxquant
