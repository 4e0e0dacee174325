#include "model_writer.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "ir_version.h"
#include "proto.h"
#include "schemas.h"
#include "value_info.h"
#include "written_names.h"

namespace onnxquant {
namespace {

using proto::AttributeProto;
using proto::GraphProto;
using proto::NodeProto;
using proto::TensorProto;

/// Runtimes read shapes and other small tensors before they open the external data.
constexpr size_t kSmallestExternalTensor = 1024;

void set_entry(proto::StringStringEntryProto& entry, std::string_view key, std::string_view value) {
  entry.set_key(key);
  entry.set_value(value);
}

/// All but its raw_data.
TensorProto describe_tensor(const Tensor& tensor) {
  TensorProto record;
  record.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
  record.set_data_type(static_cast<int>(tensor.type()));
  if (tensor.type() == DataType::kString) {
    record.mutable_string_data()->Assign(tensor.strings().begin(), tensor.strings().end());
  }
  return record;
}

/// A graph and a node that holds one are put together from parts, around the initializers' bytes.
class ModelWriter {
 public:
  ModelWriter(const Model& model, std::string_view data_location)
      : model_(model), data_location_(data_location), names_(model) {}

  EncodedModel write() {
    proto::ModelProto head, tail;
    head.set_ir_version(oldest_ir_version(model_));
    Message record(head);
    record.append(model_.opaque);
    record.add_message(proto::ModelProto::kGraphFieldNumber, write_graph(model_.graph()));
    for (const std::string& domain : domains_) {
      proto::OperatorSetIdProto& import = *tail.add_opset_import();
      import.set_domain(domain);
      import.set_version(std::max(model_.opset(domain), 1));
    }
    record.append(tail);
    return {std::move(record), std::move(external_data_)};
  }

 private:
  void write_initializer(const Value& value, const Tensor& tensor, Message& graph) {
    TensorProto header = describe_tensor(tensor);
    header.set_name(names_.of(&value));
    const size_t size = tensor.bytes().size();
    const bool is_external = !data_location_.empty() && size >= kSmallestExternalTensor;
    if (is_external) {
      // Runtimes map a large weight if it starts a page.
      const size_t alignment = size >= size_t{1} << 20 ? 4096 : 64;
      external_data_.append(std::string(-external_data_.size() % alignment, '\0'));
      set_entry(*header.add_external_data(), "location", data_location_);
      set_entry(*header.add_external_data(), "offset", cat(external_data_.size()));
      set_entry(*header.add_external_data(), "length", cat(size));
      header.set_data_location(TensorProto::EXTERNAL);
      external_data_.append_view(tensor.bytes());
    }
    Message record(header);
    if (!is_external && tensor.type() != DataType::kString) {
      record.add_view(TensorProto::kRawDataFieldNumber, tensor.bytes());
    }
    graph.add_message(GraphProto::kInitializerFieldNumber, record);
  }

  Message write_subgraph(const Node::Subgraph& subgraph) {
    AttributeProto head, tail;
    head.set_name(subgraph.attribute);
    tail.set_type(AttributeProto::GRAPH);
    Message record(head);
    record.add_message(AttributeProto::kGFieldNumber, write_graph(*subgraph.graph));
    record.append(tail);
    return record;
  }

  Message write_node(const Node& node) {
    NodeProto head, tail;
    for (const Value* value : node.inputs()) head.add_input(names_.of(value, node.graph()));
    for (const Value* value : node.outputs()) head.add_output(names_.of(value));
    head.set_name(names_.of(node));
    head.set_op_type(node.op_type);
    for (const auto& [name, attribute] : node.attributes.entries()) {
      *head.add_attribute() = write_attribute(name, attribute);
    }
    if (!node.domain.empty()) tail.set_domain(*domains_.insert(node.domain).first);
    for (const auto& [key, value] : node.metadata)
      set_entry(*tail.add_metadata_props(), key, value);
    Message record(head);
    for (const Node::Subgraph& subgraph : node.subgraphs()) {
      record.add_message(NodeProto::kAttributeFieldNumber, write_subgraph(subgraph));
    }
    record.append(tail);
    record.append(node.opaque);
    return record;
  }

  static void write_identity(const std::string& input, const std::string& output, Message& graph) {
    NodeProto record;
    record.add_input(input);
    record.add_output(output);
    record.set_op_type("Identity");
    graph.add_message(GraphProto::kNodeFieldNumber, Message(record));
  }

  void write_outputs(const Graph& graph, Message& record) {
    std::unordered_set<std::string_view> written;
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      const Value& value = *graph.outputs()[i];
      const std::string& name = names_.of_outputs(graph)[i];
      if (written.insert(name).second && name != names_.of(&value, graph)) {
        write_identity(names_.of(&value, graph), name, record);
      }
      const DeclaredType declared =
          declare_output(graph.output_slots[i].declared, value.type, !graph.parent());
      record.add_message(GraphProto::kOutputFieldNumber, Message(write_value_info(name, declared)));
    }
  }

  void write_declaration(int number, const Value& value, Message& graph) const {
    graph.add_message(number, Message(write_value_info(names_.of(&value), value.declared)));
  }

  /// Other annotations are left out: they may be stale, and true ones switch on fusions in ONNX
  /// Runtime that fail on empty tensors.
  void write_custom_output_types(const Node& node, Message& graph) const {
    for (const Value* value : node.outputs()) {
      if (value && value->declared.element != DataType::kUndefined && !value->is_graph_output() &&
          !is_standard(node)) {
        write_declaration(GraphProto::kValueInfoFieldNumber, *value, graph);
      }
    }
  }

  Message write_graph(const Graph& graph) {
    Message record;
    for (const Node* node : graph.nodes()) {
      for (const auto& [value, alias] : names_.aliases_for(*node)) {
        write_identity(names_.of(value, graph), alias, record);
      }
      record.add_message(GraphProto::kNodeFieldNumber, write_node(*node));
    }
    write_outputs(graph, record);
    GraphProto name;
    name.set_name(graph.name.empty() ? "graph" : graph.name);
    record.append(name);
    for (const Value* value : graph.constants())
      write_initializer(*value, *value->constant(), record);
    for (const Value* value : graph.inputs()) {
      write_declaration(GraphProto::kInputFieldNumber, *value, record);
      if (value->default_value.is_defined())
        write_initializer(*value, value->default_value, record);
    }
    for (const Node* node : graph.nodes()) write_custom_output_types(*node, record);
    record.append(graph.opaque);
    return record;
  }

  const Model& model_;
  std::string_view data_location_;
  Message external_data_;
  std::set<std::string> domains_{""};
  WrittenNames names_;
};

struct AttributeWriter {
  AttributeProto& record;

  void operator()(int64_t value) const { as(AttributeProto::INT).set_i(value); }
  void operator()(float value) const { as(AttributeProto::FLOAT).set_f(value); }
  void operator()(const std::string& value) const { as(AttributeProto::STRING).set_s(value); }
  void operator()(const Tensor& value) const {
    *as(AttributeProto::TENSOR).mutable_t() = describe_tensor(value);
    if (value.type() != DataType::kString) record.mutable_t()->set_raw_data(value.bytes());
  }
  void operator()(const std::vector<int64_t>& values) const {
    as(AttributeProto::INTS).mutable_ints()->Assign(values.begin(), values.end());
  }
  void operator()(const std::vector<float>& values) const {
    as(AttributeProto::FLOATS).mutable_floats()->Assign(values.begin(), values.end());
  }
  void operator()(const std::vector<std::string>& values) const {
    as(AttributeProto::STRINGS).mutable_strings()->Assign(values.begin(), values.end());
  }
  void operator()(const OpaqueAttribute& value) const { parse(value.bytes, record); }

  AttributeProto& as(AttributeProto::AttributeType type) const {
    record.set_type(type);
    return record;
  }
};

}  // namespace

EncodedModel write_model(const Model& model, std::string_view data_location) {
  return ModelWriter(model, data_location).write();
}

AttributeProto write_attribute(const std::string& name, const Attribute& attribute) {
  AttributeProto record;
  record.set_name(name);
  std::visit(AttributeWriter{record}, attribute);
  return record;
}

}  // namespace onnxquant
