#include <nlohmann/json.hpp>

#include "inspection.h"
#include "onnxquant/support/version.h"

namespace onnxquant {
namespace {

using Json = nlohmann::ordered_json;

/// Fields may be added within a version, but never removed or changed.
constexpr int kInspectionVersion = 1;

Json dims_json(const std::optional<Dims>& dims) {
  if (!dims) return nullptr;
  Json list = Json::array();
  for (const Dim& dim : *dims) {
    list.push_back(dim.constant() ? Json(*dim.constant()) : Json(dim.to_string()));
  }
  return list;
}

Json value_json(const std::string& name, const Value& value) {
  const Type& type = value.type;
  Json json;
  json["name"] = name;
  json["type"] = type.element == DataType::kUndefined ? Json() : Json(type_name(type.element));
  json["shape"] = dims_json(type.shape);
  json["contents"] = dims_json(type.contents);
  json["sequence"] = type.is_sequence;
  json["optional"] = type.is_optional;
  json["producer"] = value.producer() ? Json(value.producer()->describe()) : Json();
  json["inside"] = value.graph().parent() ? Json(value.graph().parent()->describe()) : Json();
  return json;
}

const char* source_name(DimSymbol::Source source) {
  switch (source) {
    case DimSymbol::Source::kInput:
      return "input";
    case DimSymbol::Source::kData:
      return "data";
    case DimSymbol::Source::kUnknownOperator:
      return "unknown_operator";
    case DimSymbol::Source::kNotInferred:
      break;
  }
  return "not_inferred";
}

Json symbol_json(const DimSymbol& symbol) {
  Json json;
  json["name"] = symbol.name;
  json["source"] = source_name(symbol.source);
  json["origin"] = symbol.origin;
  json["min"] = symbol.lower_bound == kNoLowerBound ? Json() : Json(symbol.lower_bound);
  json["max"] = symbol.upper_bound == kNoUpperBound ? Json() : Json(symbol.upper_bound);
  return json;
}

}  // namespace

std::string inspection_json(const Inspection& inspection) {
  const Graph& graph = inspection.model.graph();
  Json json;
  json["version"] = kInspectionVersion;
  json["tool_version"] = version();
  for (const char* list : {"inputs", "outputs", "symbols", "unsupported", "operators", "values"}) {
    json[list] = Json::array();
  }
  for (const Value* input : graph.inputs()) {
    json["inputs"].push_back(value_json(input->name(), *input));
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    json["outputs"].push_back(value_json(graph.output_slots[i].name, *graph.outputs()[i]));
  }
  for (const DimSymbol* symbol : inspection.symbols)
    json["symbols"].push_back(symbol_json(*symbol));
  for (const Node* node : inspection.unsupported) {
    json["unsupported"].push_back(
        {{"operator", node->qualified_type()}, {"node", node->describe()}});
  }
  for (const auto& [name, count] : inspection.operators) {
    json["operators"].push_back({{"operator", name}, {"count", count}});
  }
  for (const Value* value : inspection.values) {
    json["values"].push_back(value_json(value->name(), *value));
  }
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace onnxquant
