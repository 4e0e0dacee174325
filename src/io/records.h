// The messages of an ONNX file, split into their fields. Views point into the file's bytes, and a
// view that stands for a nested message is parsed when it is needed.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "onnxquant/ir/graph.h"

namespace onnxquant {

using Views = std::vector<std::string_view>;
using Opsets = std::map<std::string, int, std::less<>>;

struct AttributeRecord {
  std::string_view name;
  /// In a function's body: the function's attribute that gives the value.
  std::string_view reference;
  /// The number of the field that holds the value, or 0 for a kind that we do not read.
  int kind = 0;
  /// The last occurrence of that field.
  std::string_view payload;
  std::string_view bytes;
};

struct NodeRecord {
  std::string_view name;
  std::string_view op_type;
  std::string_view domain;
  std::string_view overload;
  Views inputs;
  Views outputs;
  std::vector<AttributeRecord> attributes;
  Metadata metadata;
  std::string opaque;
};

struct GraphRecord {
  std::string_view name;
  Views nodes;
  Views initializers;
  Views sparse_initializers;
  Views inputs;
  Views outputs;
  Views value_infos;
  std::string opaque;
};

struct FunctionRecord {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  Views inputs;
  Views outputs;
  Views nodes;
  std::vector<AttributeRecord> default_attributes;
  Opsets opsets;
};

struct ModelRecord {
  int64_t ir_version = 0;
  std::optional<std::string_view> graph;
  Opsets opsets;
  std::vector<FunctionRecord> functions;
  std::string opaque;
};

Metadata::value_type parse_entry(std::string_view bytes);
AttributeRecord parse_attribute(std::string_view bytes);
NodeRecord parse_node(std::string_view bytes);
GraphRecord parse_graph(std::string_view bytes);
ModelRecord parse_model(std::string_view bytes);

}  // namespace onnxquant
