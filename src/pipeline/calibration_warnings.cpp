#include "calibration_warnings.h"

#include <algorithm>
#include <set>

#include "onnxquant/exec/executor.h"
#include "onnxquant/support/text.h"

namespace onnxquant {
namespace {

constexpr size_t kMostNames = 3;

std::optional<std::string> unknown_operator_warning(const Model& model, const Plan& plan) {
  std::vector<std::string> layers;
  for (const NodePlan& planned : plan.nodes) {
    if (planned.is_layer && planned.reason == why::kUnavailable) {
      layers.push_back(model.node(planned.node).describe());
    }
  }
  if (layers.empty()) return std::nullopt;

  std::set<std::string> types;
  std::vector<std::string> tensors;
  for (const Node* node : unsupported_nodes(model)) {
    types.insert(quote(node->qualified_type()));
    for (const Value* output : node->outputs()) {
      if (output && !output->uses().empty()) tensors.push_back(quote(output->name()));
    }
  }
  const std::string cause =
      types.empty() ? "a node" : join({types.begin(), types.end()}, kMostNames);
  return cat("onnxquant cannot run ", cause, ", so ", counted(std::ssize(layers), "layer"),
             " after it stayed float (", join(layers, kMostNames),
             "). To quantize these too, add what it computes to each .npz sample",
             tensors.empty() ? "" : ", as " + join(tensors, kMostNames));
}

std::optional<std::string> non_finite_warning(const Model& model, const Statistics& statistics,
                                              const Plan& plan) {
  for (const Pair& pair : plan.pairs) {
    const std::string& name = model.value(pair.value).name();
    const TensorStatistics* seen = statistics.find(name);
    if (seen && seen->non_finite > 0) {
      return cat("tensor ", quote(name), " held NaN or infinity during calibration (",
                 counted(seen->non_finite, "value"),
                 "). Ranges come from the finite values; check the samples");
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> calibration_warnings(const Model& model, const Statistics& statistics,
                                              const Plan& plan) {
  std::vector<std::string> warnings;
  for (const auto& warning :
       {unknown_operator_warning(model, plan), non_finite_warning(model, statistics, plan)}) {
    if (warning) warnings.push_back(*warning);
  }
  return warnings;
}

}  // namespace onnxquant
