#include "onnxquant/ops/decomposition.h"

#include <algorithm>

#include "onnxquant/ops/operator.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

std::vector<Decomposition>& decompositions() {
  static std::vector<Decomposition> all;
  return all;
}

/// The standard nodes for one node, in a model of their own. The graph has an input or a constant
/// for each input of the node that is present, and an output for each such output.
class Expansion {
 public:
  /// `declare` adds the value that stands for the input at an index.
  Expansion(const Node& node, FunctionRef<Value&(Graph&, size_t)> declare) {
    const Decomposition& decomposition = *find_decomposition(node.domain, node.op_type);
    model_.opsets[""] = decomposition.opset;
    std::vector<Value*> inputs(node.inputs().size());
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (node.input(i)) inputs[i] = &declare(graph(), i);
    }
    Node& copy = graph().add_node(node.op_type, inputs);
    copy.attributes = node.attributes;
    for (const Value* output : node.outputs()) {
      if (output) {
        graph().add_output(copy.add_output("output"), {});
      } else {
        copy.add_omitted_output();
      }
    }
    decompose(copy, decomposition);
    graph().remove_unused();
    for (size_t i = 0, present = 0; i < node.outputs().size(); ++i) {
      outputs_.push_back(node.output(i) ? graph().outputs()[present++] : nullptr);
    }
  }

  Graph& graph() const { return model_.graph(); }
  /// Null where the node's is.
  const std::vector<Value*>& outputs() const { return outputs_; }

 private:
  Model model_;
  std::vector<Value*> outputs_;
};

const Operator& standard_operator(const Node& node) {
  const Operator* op = find_operator(node);
  require<UnsupportedError>(op && op->infer && op->run, "there is no kernel for ", node.op_type);
  return *op;
}

/// Credits new symbols to the user's node.
class ExpansionHost : public ShapeHost {
 public:
  explicit ExpansionHost(ShapeContext& outer) : outer_(outer) {}

  std::vector<Type> infer_subgraph(Graph& graph, const std::vector<Type>& inputs) override {
    return outer_.host().infer_subgraph(graph, inputs);
  }
  Dim new_symbol(const Node& /*node*/, DimSymbol::Source source, int64_t lower_bound,
                 int64_t upper_bound) override {
    return outer_.host().new_symbol(outer_.node(), source, lower_bound, upper_bound);
  }

 private:
  ShapeContext& outer_;
};

void infer_expansion(ShapeContext& context) {
  const Expansion expansion(context.node(), [&](Graph& graph, size_t index) -> Value& {
    Value& value = graph.add_input("input");
    value.type = context.input(index);
    return value;
  });
  ExpansionHost host(context);
  for (const Node* node : expansion.graph().nodes()) {
    ShapeContext step(*node, host);
    standard_operator(*node).infer(step);
    for (size_t i = 0; i < step.output_count(); ++i) node->output(i)->type = step.outputs()[i];
  }
  for (size_t i = 0; i < context.output_count(); ++i) {
    if (const Value* output = expansion.outputs()[i]) context.set_output(i, output->type);
  }
}

void run_expansion(KernelContext& context) {
  const Expansion expansion(context.node(), [&](Graph& graph, size_t index) -> Value& {
    return graph.add_constant("input", context.input(index));
  });
  std::vector<Datum> computed(expansion.graph().model().value_id_limit());
  for (const Node* node : expansion.graph().nodes()) {
    std::vector<Datum> inputs;
    for (const Value* input : node->inputs()) {
      inputs.push_back(!input              ? Datum()
                       : input->constant() ? *input->constant()
                                           : computed[input->id()]);
    }
    KernelContext step(*node, inputs);
    run_operator(standard_operator(*node), step);
    for (size_t i = 0; i < step.output_count(); ++i)
      computed[node->output(i)->id()] = step.outputs()[i];
  }
  for (size_t i = 0; i < context.output_count(); ++i) {
    if (const Value* output = expansion.outputs()[i]) context.set_output(i, computed[output->id()]);
  }
}

}  // namespace

DecomposedFamily::DecomposedFamily(std::initializer_list<Decomposition> family) {
  for (const Decomposition& member : family) {
    const OperatorFamily registered{{member.op_type, member.infer ? member.infer : infer_expansion,
                                     run_expansion, Role::kFloatOnly, Precision::kFloatAndDouble,
                                     member.domain}};
    decompositions().push_back(member);
  }
}

const Decomposition* find_decomposition(std::string_view domain, std::string_view op_type) {
  const auto found = std::ranges::find_if(decompositions(), [&](const Decomposition& candidate) {
    return candidate.domain == domain && candidate.op_type == op_type;
  });
  return found == decompositions().end() ? nullptr : &*found;
}

void decompose(Node& node, const Decomposition& decomposition) {
  NodeBuilder builder(node);
  decomposition.build(builder);
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    const bool is_used = node.output(i) && !node.output(i)->uses().empty();
    require<UnsupportedError>(builder.results()[i] || !is_used, "cannot compute output ", i);
  }
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    if (Value* result = builder.results()[i]) node.output(i)->hand_over_to(*result);
  }
  node.graph().remove_node(node);
}

}  // namespace onnxquant
