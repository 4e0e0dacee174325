#include "model_reader.h"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <unordered_set>

#include "attribute_reader.h"
#include "fields.h"
#include "onnxquant/io/opsets.h"
#include "onnxquant/support/limits.h"
#include "tensor_reader.h"
#include "value_info.h"

namespace onnxquant {
namespace {

struct Scope;

/// An attribute, with the place where it was written: a subgraph reads that place's names.
struct Argument {
  AttributeRecord record;
  const Scope* scope;
};
using Arguments = std::map<std::string_view, Argument>;

/// The names that the nodes of one graph, or of one call of a function, can read.
struct Scope {
  const Scope* outer = nullptr;
  /// The attributes of the call that is being inlined, and the start of the names that it adds.
  const Arguments* arguments = nullptr;
  std::string prefix;
  /// Null for an input that a call omits.
  std::unordered_map<std::string_view, Value*> values;

  void define(std::string_view name, Value* value) {
    require(!name.empty(), "an input or initializer has no name");
    if (!values.emplace(name, value).second) fail("the name ", quote(name), " is defined twice");
  }

  Value* const* find(std::string_view name) const {
    const auto found = values.find(name);
    return found != values.end() ? &found->second : outer ? outer->find(name) : nullptr;
  }

  /// Empty if the attribute refers to one that the call does not have.
  std::optional<Argument> resolve(const AttributeRecord& attribute) const {
    if (attribute.reference.empty()) return Argument{attribute, this};
    require(arguments, "the attribute ", quote(attribute.name), " refers to a function's");
    const auto found = arguments->find(attribute.reference);
    return found == arguments->end() ? std::nullopt : std::optional(found->second);
  }
};

/// Exporters list their weights among the inputs: all of them did before IR 4. If none of the
/// listed initializers looks like a weight, they are inputs with a default, such as a threshold.
bool lists_weights_as_inputs(const GraphRecord& graph,
                             const std::unordered_set<std::string_view>& listed) {
  if (listed.empty() || listed.size() == graph.initializers.size()) return true;
  constexpr auto kWeighted = std::to_array<std::string_view>(
      {"BatchNormalization", "Conv", "ConvTranspose", "GRU", "Gemm", "LSTM", "MatMul", "RNN"});
  return std::ranges::any_of(graph.nodes, [&](std::string_view bytes) {
    const NodeRecord node = parse_node(bytes);
    return node.inputs.size() > 1 && listed.contains(node.inputs[1]) &&
           std::ranges::count(kWeighted, node.op_type);
  });
}

class ModelReader {
 public:
  ModelReader(const ModelRecord& record, SourceFiles* files, Model& model)
      : files_(files), model_(model) {
    for (const FunctionRecord& function : record.functions) {
      functions_[{function.domain, function.name, function.overload}].record = &function;
      model.opsets.insert(function.opsets.begin(), function.opsets.end());
    }
  }

  void read_graph(std::string_view bytes, Graph& graph, const Scope* outer) {
    const GraphRecord record = parse_graph(bytes);
    graph.name = record.name;
    graph.opaque = record.opaque;
    Scope scope{outer, outer ? outer->arguments : nullptr, outer ? outer->prefix : ""};
    read_inputs_and_initializers(record, graph, scope);
    read_nodes(record.nodes, graph, nullptr, scope);
    for (const std::string_view info_bytes : record.value_infos) {
      ValueInfo info = read_value_info(info_bytes);
      const auto found = scope.values.find(info.name);
      if (found != scope.values.end() && found->second->producer()) {
        found->second->declared = std::move(info.declared);
      }
    }
    for (const std::string_view info_bytes : record.outputs) {
      ValueInfo info = read_value_info(info_bytes);
      Value* const* found = scope.find(info.name);
      require(found && *found, "nothing produces the output ", quote(info.name));
      Value& value = **found;
      if (value.producer() && &value.graph() == &graph && has_type(info.declared)) {
        value.declared = info.declared;
      }
      graph.add_output(value, {std::string(info.name), std::move(info.declared)});
    }
  }

 private:
  struct Function {
    const FunctionRecord* record = nullptr;
    bool is_open = false;
    bool was_inlined = false;
  };

  struct PendingNode {
    NodeRecord record;
    Node* node;
    Function* callee;
  };

  void read_inputs_and_initializers(const GraphRecord& record, Graph& graph, Scope& scope) {
    std::vector<NamedTensor> initializers;
    initializers.reserve(record.initializers.size() + record.sparse_initializers.size());
    for (const std::string_view bytes : record.initializers) {
      initializers.push_back(read_tensor(bytes, files_));
    }
    for (const std::string_view bytes : record.sparse_initializers) {
      initializers.push_back(read_sparse_tensor(bytes, files_));
    }
    std::unordered_set<std::string_view> initialized;
    for (const NamedTensor& initializer : initializers) initialized.insert(initializer.name);

    std::vector<ValueInfo> inputs;
    std::unordered_set<std::string_view> listed;
    for (const std::string_view bytes : record.inputs) {
      const std::string_view name = inputs.emplace_back(read_value_info(bytes)).name;
      if (initialized.contains(name)) listed.insert(name);
    }
    const bool are_weights =
        graph.parent() || model_.ir_version < 4 || lists_weights_as_inputs(record, listed);
    for (ValueInfo& input : inputs) {
      if (are_weights && listed.contains(input.name)) continue;
      Value& value = graph.add_input(cat(scope.prefix, input.name));
      value.declared = std::move(input.declared);
      scope.define(input.name, &value);
    }
    for (auto& [name, tensor] : initializers) {
      if (!are_weights && listed.erase(name)) {
        scope.values[name]->default_value = std::move(tensor);
      } else {
        scope.define(name, &graph.add_constant(cat(scope.prefix, name), std::move(tensor)));
      }
    }
  }

  /// Every name is defined before any is read or made up, so the order of the nodes does not
  /// matter, and a graph's names win over those of its subgraphs and functions.
  void read_nodes(const Views& nodes, Graph& graph, Node* before, Scope& scope) {
    require(depth_++ <= limits::kNestingDepth,
            "its subgraphs and functions are nested deeper than ", "the limit of ",
            limits::kNestingDepth);
    if (scope.arguments) inlined_nodes_ += std::ssize(nodes);
    require(inlined_nodes_ <= limits::kInlinedNodes,
            "its functions expand to more than the limit of ", limits::kInlinedNodes, " nodes");
    std::vector<PendingNode> pending;
    for (const std::string_view bytes : nodes) {
      NodeRecord record = parse_node(bytes);
      count_repeated(scope.prefix.size() * (record.outputs.size() + 1));
      if (record.op_type == "Constant" && record.domain.empty()) {
        add_constant(record, graph, scope);
        continue;
      }
      Node& node = add_node(record, graph, before, scope);
      const auto callee = functions_.find({record.domain, record.op_type, record.overload});
      pending.push_back(
          {std::move(record), &node, callee == functions_.end() ? nullptr : &callee->second});
    }
    for (const auto& [record, node, callee] : pending) {
      connect_inputs(record, *node, scope);
      if (!callee) read_attributes(record, *node, scope);
    }
    for (const auto& [record, node, callee] : pending) {
      if (callee) inline_call(*callee, record, *node, scope);
    }
    --depth_;
  }

  void add_constant(const NodeRecord& record, Graph& graph, Scope& scope) {
    require(record.outputs.size() == 1, "a Constant node has ", record.outputs.size(), " outputs");
    const std::string_view name = record.outputs[0];
    for (const AttributeRecord& attribute : record.attributes) {
      if (const std::optional<Argument> argument = scope.resolve(attribute)) {
        Tensor tensor = read_constant(argument->record, files_);
        return scope.define(name, &graph.add_constant(cat(scope.prefix, name), std::move(tensor)));
      }
    }
    fail("the Constant that makes ", quote(name), " has no value");
  }

  Node& add_node(NodeRecord& record, Graph& graph, Node* before, Scope& scope) {
    Node& node = graph.add_node(record.op_type, {}, before);
    node.domain = record.domain;
    if (!record.name.empty()) node.name = cat(scope.prefix, record.name);
    // The nodes of an inlined call belong to the module that the call came from.
    node.metadata = record.metadata.empty() && before ? before->metadata : record.metadata;
    node.opaque = std::move(record.opaque);
    for (const std::string_view name : record.outputs) {
      if (name.empty()) {
        node.add_omitted_output();
      } else {
        scope.define(name, &node.add_output(cat(scope.prefix, name)));
      }
    }
    if (node.op_type.empty()) fail("the node ", quote(node.name), " has no operator type");
    if (!node.domain.empty()) model_.opsets.emplace(node.domain, 1);
    return node;
  }

  static void connect_inputs(const NodeRecord& record, Node& node, const Scope& scope) {
    for (size_t i = 0; i < record.inputs.size(); ++i) {
      const std::string_view name = record.inputs[i];
      Value* const* found = scope.find(name);
      if (!found && !name.empty()) {
        fail(node.describe(), " reads ", quote(name), ", which nothing defines");
      }
      node.set_input(i, found ? *found : nullptr);
    }
  }

  void read_attributes(const NodeRecord& record, Node& node, const Scope& scope) {
    std::unordered_set<std::string_view> seen;
    for (const AttributeRecord& attribute : record.attributes) {
      if (!seen.insert(attribute.name).second) {
        fail(node.describe(), " has the attribute ", quote(attribute.name), " twice");
      }
      const std::optional<Argument> argument = scope.resolve(attribute);
      if (!argument) continue;
      if (!attribute.reference.empty()) count_repeated(argument->record.bytes.size());
      if (argument->record.kind == fields::attribute::kGraph) {
        read_graph(argument->record.payload, node.add_subgraph(attribute.name), argument->scope);
      } else {
        node.attributes.set(attribute.name, read_attribute(argument->record, files_));
      }
    }
  }

  void count_repeated(size_t bytes) {
    repeated_bytes_ += bytes;
    require(repeated_bytes_ <= limits::kInlinedBytes,
            "its functions expand to more than the limit of ", limits::kInlinedBytes >> 20, " MiB");
  }

  void inline_call(Function& callee, const NodeRecord& record, Node& call, Scope& caller) {
    const FunctionRecord& function = *callee.record;
    if (std::exchange(callee.is_open, true)) {
      fail("the function ", quote(function.name), " calls itself");
    }
    if (std::exchange(callee.was_inlined, true)) {
      for (const std::string_view node : function.nodes) count_repeated(node.size());
    }
    if (record.inputs.size() > function.inputs.size() ||
        record.outputs.size() > function.outputs.size()) {
      fail(call.describe(), " has more inputs or outputs than its function");
    }
    const Scope nowhere;
    Arguments arguments;
    for (const AttributeRecord& attribute : record.attributes) {
      if (const auto argument = caller.resolve(attribute)) arguments[attribute.name] = *argument;
    }
    for (const AttributeRecord& attribute : function.default_attributes) {
      arguments.emplace(attribute.name, Argument{attribute, &nowhere});
    }
    Scope body{nullptr, &arguments,
               cat(call.name.empty() ? cat(caller.prefix, function.name) : call.name, '/')};
    for (size_t i = 0; i < function.inputs.size(); ++i) {
      body.define(function.inputs[i], call.input(i));
    }
    const ValueId first_new_value = model_.value_id_limit();
    read_nodes(function.nodes, call.graph(), &call, body);

    std::unordered_set<const Value*> returned;
    for (size_t i = 0; i < record.outputs.size(); ++i) {
      if (!call.output(i)) continue;
      Value* result = body.values[function.outputs[i]];
      require(result, "nothing produces the output ", quote(function.outputs[i]),
              " of the function ", quote(function.name));
      if (result->id() < first_new_value || !returned.insert(result).second) {
        result = &call.graph().add_op("Identity", {result}, body.prefix, &call);
      }
      call.output(i)->hand_over_to(*result);
      caller.values[record.outputs[i]] = result;
    }
    call.graph().remove_node(call);
    callee.is_open = false;
  }

  SourceFiles* files_;
  Model& model_;
  std::map<std::array<std::string_view, 3>, Function> functions_;
  int depth_ = 0;
  int64_t inlined_nodes_ = 0;
  int64_t repeated_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Model> read_model(std::string_view bytes, SourceFiles* files) {
  const ModelRecord record = parse_model(bytes);
  require<WireError>(record.graph, bytes.empty() ? "it is empty" : "it has no graph");
  // The imports follow the graph, so they are what a file that was cut between records lacks.
  require<WireError>(!record.opsets.empty() || record.ir_version < 3, "it imports no opset");
  auto model = std::make_unique<Model>();
  model->ir_version = record.ir_version;
  model->opaque = record.opaque;
  model->opsets = record.opsets;
  ModelReader reader(record, files, *model);
  model->opsets.emplace("", record.opsets.empty() ? 1 : kOldestOpset);
  reader.read_graph(*record.graph, model->graph(), nullptr);
  model->graph().sort_nodes();
  raise_opset(*model, kOldestOpset);
  return model;
}

}  // namespace onnxquant
