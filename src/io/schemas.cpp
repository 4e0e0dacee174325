// Everything that needs libonnx's operator schemas, whose headers are slow to compile.
#include "schemas.h"

#include "proto.h"
// After proto.h, which sets the sanitizers' macros.
#include <onnx/defs/schema.h>

#include <algorithm>

#include "model_reader.h"
#include "model_writer.h"
#include "onnxquant/io/opsets.h"
#include "value_info.h"

namespace onnxquant {
namespace {

using Schema = ONNX_NAMESPACE::OpSchema;
using Registry = ONNX_NAMESPACE::OpSchemaRegistry;

const Schema* schema_of(const Node& node) {
  return Registry::Schema(node.op_type, node.opset(), node.domain);
}

/// A node with the same attributes and pattern of omitted inputs and outputs, alone in a graph.
proto::NodeProto& add_call(proto::GraphProto& graph, const Node& node,
                           std::span<const Type> input_types) {
  proto::NodeProto& call = *graph.add_node();
  call.set_op_type(node.op_type);
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    call.add_input(node.input(i) ? cat("input", i) : "");
    if (!node.input(i)) continue;
    const DeclaredType type = i < input_types.size() ? declare(input_types[i]) : DeclaredType();
    *graph.add_input() = write_value_info(call.input(i), type);
  }
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    call.add_output(node.output(i) ? cat("output", i) : "");
    if (node.output(i)) graph.add_output()->set_name(call.output(i));
  }
  for (const auto& [name, value] : node.attributes.entries()) {
    *call.add_attribute() = write_attribute(name, value);
  }
  return call;
}

bool build_body(const Schema& schema, int opset, const proto::GraphProto& graph,
                proto::FunctionProto& body) {
  if (!schema.HasContextDependentFunction()) {
    const proto::FunctionProto* fixed = schema.GetFunction(opset);
    if (fixed) body = *fixed;
    return fixed != nullptr;
  }
  std::vector<proto::TypeProto> types;
  auto input = graph.input().begin();
  for (const std::string& name : graph.node(0).input()) {
    types.push_back(name.empty() ? proto::TypeProto() : input++->type());
  }
  try {
    return schema.BuildContextDependentFunction(
        proto::FunctionBodyBuildContextImpl(graph.node(0), types), body, opset);
  } catch (const std::exception&) {
    return false;  // libonnx throws where it has no body for this opset or these attributes
  }
}

}  // namespace

bool is_standard(const Node& node) { return node.domain.empty() && schema_of(node); }

int newest_known_opset() { return Registry::DomainToVersionRange::Instance().Map().at("").second; }

bool fits_known_schema(const Node& node) {
  const Schema* schema = schema_of(node);
  if (!schema) return false;
  const auto is_known = [&](const std::string& name) {
    return schema->attributes().contains(name);
  };
  return std::ssize(node.inputs()) <= schema->max_input() &&
         std::ssize(node.outputs()) <= schema->max_output() &&
         std::ranges::all_of(node.attributes.entries(), is_known, &Attributes::Entry::first) &&
         std::ranges::all_of(node.subgraphs(), is_known, &Node::Subgraph::attribute);
}

std::unique_ptr<Model> expand_function(const Node& node, std::span<const Type> input_types) {
  const Schema* schema = schema_of(node);
  if (!fits_known_schema(node) || !node.subgraphs().empty()) return nullptr;
  // A model that calls the body as a local function, which reading it inlines.
  proto::ModelProto model;
  proto::NodeProto& call = add_call(*model.mutable_graph(), node, input_types);
  for (const auto& [name, attribute] : schema->attributes()) {
    if (node.attributes.has(name)) continue;
    if (attribute.required) fail("the attribute ", quote(name), " is missing");
    if (attribute.default_value.has_type()) *call.add_attribute() = attribute.default_value;
  }
  require(call.input_size() >= schema->min_input(), "it cannot have ",
          counted(call.input_size(), "input"));
  proto::FunctionProto& body = *model.add_functions();
  if (!build_body(*schema, node.opset(), model.graph(), body)) return nullptr;
  call.set_domain("body");
  body.set_domain("body");
  body.set_name(node.op_type);
  *model.mutable_opset_import() = body.opset_import();
  model.set_ir_version(proto::IR_VERSION);
  return read_model(std::move(model));
}

const std::vector<std::string>& standard_operators() {
  static const std::vector<std::string> operators = [] {
    std::vector<std::string> found;
    for (const Schema& schema : Registry::get_all_schemas()) {
      if (schema.domain().empty() && !schema.deprecated()) found.push_back(schema.Name());
    }
    std::ranges::sort(found);
    return found;
  }();
  return operators;
}

}  // namespace onnxquant
