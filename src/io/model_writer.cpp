#include "model_writer.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "fields.h"
#include "ir_version.h"
#include "schemas.h"
#include "value_info.h"
#include "written_names.h"

namespace onnxquant {
namespace {

/// Runtimes read shapes and other small tensors before they open the external data.
constexpr size_t kSmallestExternalTensor = 1024;

Message write_entry(std::string_view key, std::string_view value) {
  Message entry;
  entry.add_bytes(fields::entry::kKey, key);
  entry.add_bytes(fields::entry::kValue, value);
  return entry;
}

Message write_tensor_header(std::string_view name, const Tensor& tensor) {
  using namespace fields::tensor;
  Message record;
  for (const int64_t dim : tensor.shape()) record.add_integer(kDims, dim);
  record.add_integer(kDataType, static_cast<int>(tensor.type()));
  if (!name.empty()) record.add_bytes(kName, name);
  return record;
}

}  // namespace

Message write_tensor(std::string_view name, const Tensor& tensor) {
  Message record = write_tensor_header(name, tensor);
  if (tensor.type() == DataType::kString) {
    for (const std::string& text : tensor.strings()) {
      record.add_bytes(fields::tensor::kStringData, text);
    }
  } else {
    record.add_view(fields::tensor::kRawData, tensor.bytes());
  }
  return record;
}

namespace {

class ModelWriter {
 public:
  ModelWriter(const Model& model, std::string_view data_location)
      : model_(model), data_location_(data_location), names_(model) {}

  EncodedModel write() {
    using namespace fields::model;
    Message record;
    record.add_integer(kIrVersion, oldest_ir_version(model_));
    record.append(model_.opaque);
    record.add_message(kGraph, write_graph(model_.graph()));
    for (const std::string& domain : domains_) {
      Message import;
      import.add_bytes(fields::opset::kDomain, domain);
      import.add_integer(fields::opset::kVersion, std::max(model_.opset(domain), 1));
      record.add_message(kOpset, import);
    }
    return {std::move(record), std::move(external_data_)};
  }

 private:
  Message write_initializer(std::string_view name, const Tensor& tensor) {
    using namespace fields::tensor;
    const size_t size = tensor.bytes().size();
    if (data_location_.empty() || size < kSmallestExternalTensor) return write_tensor(name, tensor);
    // Runtimes map a large weight if it starts a page.
    const size_t alignment = size >= size_t{1} << 20 ? 4096 : 64;
    external_data_.append(std::string(-external_data_.size() % alignment, '\0'));
    Message record = write_tensor_header(name, tensor);
    record.add_message(kExternalData, write_entry("location", data_location_));
    record.add_message(kExternalData, write_entry("offset", cat(external_data_.size())));
    record.add_message(kExternalData, write_entry("length", cat(size)));
    record.add_integer(kDataLocation, 1);
    external_data_.append_view(tensor.bytes());
    return record;
  }

  Message write_node(const Node& node) {
    using namespace fields::node;
    Message record;
    for (const Value* value : node.inputs())
      record.add_bytes(kInput, names_.of(value, node.graph()));
    for (const Value* value : node.outputs()) record.add_bytes(kOutput, names_.of(value));
    record.add_bytes(kName, names_.of(node));
    record.add_bytes(kOpType, node.op_type);
    for (const auto& [name, attribute] : node.attributes.entries()) {
      record.add_message(kAttribute, write_attribute(name, attribute));
    }
    for (const Node::Subgraph& subgraph : node.subgraphs()) {
      namespace attribute = fields::attribute;
      Message holder;
      holder.add_bytes(attribute::kName, subgraph.attribute);
      holder.add_message(attribute::kGraph, write_graph(*subgraph.graph));
      holder.add_integer(attribute::kType, attribute::kGraph - attribute::kTypeOffset);
      record.add_message(kAttribute, holder);
    }
    if (!node.domain.empty()) record.add_bytes(kDomain, *domains_.insert(node.domain).first);
    for (const auto& [key, value] : node.metadata) {
      record.add_message(kMetadata, write_entry(key, value));
    }
    record.append(node.opaque);
    return record;
  }

  static void write_identity(Message& graph, std::string_view input, std::string_view output) {
    Message record;
    record.add_bytes(fields::node::kInput, input);
    record.add_bytes(fields::node::kOutput, output);
    record.add_bytes(fields::node::kOpType, "Identity");
    graph.add_message(fields::graph::kNode, record);
  }

  void write_outputs(const Graph& graph, Message& record) {
    std::unordered_set<std::string> written;
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      const Value& value = *graph.outputs()[i];
      const OutputSlot& slot = graph.output_slots[i];
      const std::string& name = names_.of_outputs(graph)[i];
      if (written.insert(name).second && name != names_.of(&value, graph)) {
        write_identity(record, names_.of(&value, graph), name);
      }
      const DeclaredType declared = declare_output(slot.declared, value.type, !graph.parent());
      record.add_message(fields::graph::kOutput, write_value_info(name, declared));
    }
  }

  /// Other annotations are left out: they may be stale, and true ones switch on fusions in ONNX
  /// Runtime that fail on empty tensors.
  void write_custom_output_types(const Node& node, Message& record) const {
    for (const Value* value : node.outputs()) {
      if (value && value->declared.element != DataType::kUndefined && !value->is_graph_output() &&
          !is_standard(node)) {
        record.add_message(fields::graph::kValueInfo,
                           write_value_info(names_.of(value), value->declared));
      }
    }
  }

  Message write_graph(const Graph& graph) {
    using namespace fields::graph;
    Message record;
    for (const Node* node : graph.nodes()) {
      for (const auto& [value, alias] : names_.aliases_for(*node)) {
        write_identity(record, names_.of(value, graph), alias);
      }
      record.add_message(kNode, write_node(*node));
    }
    write_outputs(graph, record);
    record.add_bytes(kName, graph.name.empty() ? "graph" : graph.name);
    for (const Value* value : graph.constants()) {
      record.add_message(kInitializer, write_initializer(names_.of(value), *value->constant()));
    }
    for (const Value* value : graph.inputs()) {
      record.add_message(kInput, write_value_info(names_.of(value), value->declared));
      if (value->default_value.is_defined()) {
        record.add_message(kInitializer, write_initializer(names_.of(value), value->default_value));
      }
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

/// Each returns the number of the field that it wrote.
struct AttributeWriter {
  Message& record;

  int operator()(int64_t value, int number = fields::attribute::kInt) const {
    record.add_integer(number, value);
    return number;
  }
  int operator()(float value, int number = fields::attribute::kFloat) const {
    record.add_float(number, value);
    return number;
  }
  int operator()(const std::string& value, int number = fields::attribute::kString) const {
    record.add_bytes(number, value);
    return number;
  }
  int operator()(const Tensor& value) const {
    record.add_message(fields::attribute::kTensor, write_tensor("", value));
    return fields::attribute::kTensor;
  }
  template <class T>
  int operator()(const std::vector<T>& values) const {
    using namespace fields::attribute;
    const int number =
        std::is_same_v<T, float> ? kFloats : (std::is_same_v<T, int64_t> ? kInts : kStrings);
    for (const T& value : values) (*this)(value, number);
    return number;
  }
  int operator()(const OpaqueAttribute& value) const {
    record.append(value.bytes);
    return 0;
  }
};

}  // namespace

EncodedModel write_model(const Model& model, std::string_view data_location) {
  return ModelWriter(model, data_location).write();
}

Message write_attribute(std::string_view name, const Attribute& attribute) {
  using namespace fields::attribute;
  Message record;
  record.add_bytes(kName, name);
  const int number = std::visit(AttributeWriter{record}, attribute);
  if (number != 0) record.add_integer(kType, number - kTypeOffset);
  return record;
}

}  // namespace onnxquant
