#include <algorithm>
#include <map>
#include <set>

#include "inspection.h"
#include "onnxquant/exec/executor.h"
#include "onnxquant/pipeline/commands.h"
#include "onnxquant/shape/inference.h"
#include "onnxquant/support/text.h"

namespace onnxquant {
namespace {

std::vector<const DimSymbol*> symbols_in(const std::vector<const Value*>& values) {
  std::vector<const DimSymbol*> symbols;
  std::set<const DimSymbol*> seen;
  for (const Value* value : values) {
    for (const auto* dims : {&value->type.shape, &value->type.contents}) {
      for (const Dim& dim : dims->value_or(Dims{})) {
        for (const DimSymbol* symbol : dim.symbols()) {
          if (seen.insert(symbol).second) symbols.push_back(symbol);
        }
      }
    }
  }
  return symbols;
}

Inspection inspect(const Model& model) {
  Inspection inspection{.model = model, .unsupported = unsupported_nodes(model)};
  std::vector<const Value*>& values = inspection.values;
  std::map<std::string, int64_t> counts;
  model.graph().for_each_node([&](const Node& node) {
    ++counts[node.qualified_type()];
    for (const Value* output : node.outputs()) {
      if (output) values.push_back(output);
    }
    for (const Node::Subgraph& subgraph : node.subgraphs()) {
      values.insert(values.end(), subgraph.graph->inputs().begin(), subgraph.graph->inputs().end());
    }
  });
  inspection.operators.assign(counts.begin(), counts.end());
  std::ranges::stable_sort(inspection.operators, {},
                           [](const auto& entry) { return -entry.second; });

  std::vector<const Value*> all(model.graph().inputs().begin(), model.graph().inputs().end());
  all.insert(all.end(), values.begin(), values.end());
  inspection.symbols = symbols_in(all);
  return inspection;
}

}  // namespace

std::string inspect_command(const InspectRequest& request) {
  const std::unique_ptr<Model> model = load_model(request.input);
  if (request.prepare) {
    prepare(*model);
  } else {
    infer_shapes(*model);
  }
  const Inspection inspection = inspect(*model);
  return request.json ? inspection_json(inspection)
                      : inspection_text(inspection, request.all_values);
}

}  // namespace onnxquant
