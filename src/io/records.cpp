#include "records.h"

#include <climits>

#include "fields.h"
#include "wire.h"

namespace onnxquant {
namespace {

std::string_view parse_domain(const Field& field) {
  return field.bytes() == "ai.onnx" ? "" : field.bytes();
}

void parse_opset(std::string_view bytes, Opsets& opsets) {
  std::string_view domain;
  int64_t version = 0;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == fields::opset::kDomain) domain = parse_domain(field);
    if (field.number == fields::opset::kVersion) version = field.integer();
  });
  require(version >= 0 && version <= INT_MAX, "it imports the impossible opset ", version);
  opsets[std::string(domain)] = static_cast<int>(version);
}

FunctionRecord parse_function(std::string_view bytes) {
  using namespace fields::function;
  FunctionRecord record;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == kName) record.name = field.bytes();
    if (field.number == kDomain) record.domain = parse_domain(field);
    if (field.number == kOverload) record.overload = field.bytes();
    if (field.number == kInput) record.inputs.push_back(field.bytes());
    if (field.number == kOutput) record.outputs.push_back(field.bytes());
    if (field.number == kNode) record.nodes.push_back(field.bytes());
    if (field.number == kOpset) parse_opset(field.bytes(), record.opsets);
    if (field.number == kDefaultAttribute) {
      record.default_attributes.push_back(parse_attribute(field.bytes()));
    }
  });
  return record;
}

}  // namespace

Metadata::value_type parse_entry(std::string_view bytes) {
  Metadata::value_type entry;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == fields::entry::kKey) entry.first = field.bytes();
    if (field.number == fields::entry::kValue) entry.second = field.bytes();
  });
  return entry;
}

AttributeRecord parse_attribute(std::string_view bytes) {
  using namespace fields::attribute;
  AttributeRecord record{.bytes = bytes};
  int64_t type = 0;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == kName) record.name = field.bytes();
    if (field.number == kReference) record.reference = field.bytes();
    if (field.number == kType) type = field.integer();
    // The oldest files state no type.
    if (field.number >= kFloat && field.number <= kGraphs) record.kind = field.number;
  });
  if (type == kSparseTensorType) {
    record.kind = kSparseTensor;
  } else if (type != 0) {
    record.kind = type > 0 && type <= kGraphs - kTypeOffset ? type + kTypeOffset : 0;
  }
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == record.kind) record.payload = field.payload;
  });
  return record;
}

NodeRecord parse_node(std::string_view bytes) {
  using namespace fields::node;
  NodeRecord record;
  for_each_field(bytes, [&](const Field& field) {
    // clang-format off
    switch (field.number) {
      case kInput: record.inputs.push_back(field.bytes()); break;
      case kOutput: record.outputs.push_back(field.bytes()); break;
      case kName: record.name = field.bytes(); break;
      case kOpType: record.op_type = field.bytes(); break;
      case kAttribute: record.attributes.push_back(parse_attribute(field.bytes())); break;
      case kDomain: record.domain = parse_domain(field); break;
      case kOverload: record.overload = field.bytes(); break;
      case kMetadata: record.metadata.push_back(parse_entry(field.bytes())); break;
      default: record.opaque += field.record;
    }
    // clang-format on
  });
  return record;
}

GraphRecord parse_graph(std::string_view bytes) {
  using namespace fields::graph;
  GraphRecord record;
  for_each_field(bytes, [&](const Field& field) {
    // clang-format off
    switch (field.number) {
      case kNode: record.nodes.push_back(field.bytes()); break;
      case kName: record.name = field.bytes(); break;
      case kInitializer: record.initializers.push_back(field.bytes()); break;
      case kSparseInitializer: record.sparse_initializers.push_back(field.bytes()); break;
      case kInput: record.inputs.push_back(field.bytes()); break;
      case kOutput: record.outputs.push_back(field.bytes()); break;
      case kValueInfo: record.value_infos.push_back(field.bytes()); break;
      default: record.opaque += field.record;
    }
    // clang-format on
  });
  return record;
}

ModelRecord parse_model(std::string_view bytes) {
  using namespace fields::model;
  ModelRecord record;
  for_each_field(bytes, [&](const Field& field) {
    // clang-format off
    switch (field.number) {
      case kIrVersion: record.ir_version = field.integer(); break;
      case kGraph: record.graph = field.bytes(); break;
      case kOpset: parse_opset(field.bytes(), record.opsets); break;
      case kFunction: record.functions.push_back(parse_function(field.bytes())); break;
      case kTrainingInfo: break;  // it updates weights that will no longer be there
      default: record.opaque += field.record;
    }
    // clang-format on
  });
  return record;
}

}  // namespace onnxquant
