#pragma once

#include <string>
#include <utility>
#include <vector>

#include "onnxquant/ir/model.h"

namespace onnxquant {

/// What `inspect` shows of a model whose shapes are inferred.
struct Inspection {
  const Model& model;
  /// The inputs of subgraphs and the outputs of nodes, each node's subgraphs after it.
  std::vector<const Value*> values;
  /// Those in any type, in order of first appearance.
  std::vector<const DimSymbol*> symbols;
  /// How many nodes there are of each operator, the most frequent first.
  std::vector<std::pair<std::string, int64_t>> operators;
  std::vector<const Node*> unsupported;
};

std::string inspection_text(const Inspection& inspection, bool all_values);
std::string inspection_json(const Inspection& inspection);

}  // namespace onnxquant
