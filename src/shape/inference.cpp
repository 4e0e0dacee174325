#include "onnxquant/shape/inference.h"

#include <algorithm>
#include <utility>

#include "contents.h"
#include "onnxquant/io/opsets.h"
#include "onnxquant/ops/operator.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/limits.h"
#include "onnxquant/support/log.h"
#include "symbols.h"
#include "unknown_outputs.h"

namespace onnxquant {
namespace {

void assign_type(Value& value, Type type) {
  if (type.element == DataType::kUndefined) {
    const Type declared = declared_kind(value);
    type.element = declared.element;
    type.is_sequence |= declared.is_sequence;
    type.is_optional |= declared.is_optional;
  }
  const auto is_negative = [](const Dim& dim) { return dim.upper_bound() < 0; };
  if (type.shape &&
      (type.shape->size() > limits::kRank || std::ranges::any_of(*type.shape, is_negative))) {
    type.shape.reset();
  }
  if (!has_sound_contents(type)) type.contents.reset();
  value.type = std::move(type);
}

// What a rule found in the subgraphs before it failed may rest on a first guess.
void forget_subgraphs(const Node& node) {
  for (const Node::Subgraph& subgraph : node.subgraphs()) {
    subgraph.graph->for_each_graph([](Graph& graph) {
      for (Value* input : graph.inputs()) assign_type(*input, {});
      for (const Node* inner : graph.nodes()) {
        for (Value* output : inner->outputs()) {
          if (output) assign_type(*output, {});
        }
      }
    });
  }
}

Type type_with_contents(const Value& value) {
  Type type = value.type;
  const Tensor* constant = value.constant();
  if (constant && constant->size() <= kMostContents) type.contents = constant_contents(*constant);
  return type;
}

}  // namespace

class ShapeInference::Implementation final : public ShapeHost {
 public:
  explicit Implementation(const Model& model) { symbols_.type_inputs(model.graph()); }

  void infer(const Node& node) {
    ShapeContext context(node, *this);
    try {
      const Operator* op = find_operator(node);
      if (op && op->infer) {
        op->infer(context);
        infer_contents(*op, context);
      } else if (!infer_function_body(context)) {
        for (const Node::Subgraph& subgraph : node.subgraphs()) infer_subgraph(*subgraph.graph, {});
        infer_unknown_outputs(context);
      }
    } catch (const Error& error) {
      log_debug(cat("no shapes for ", node.describe(), ": ", error.what()));
      for (Type& type : context.outputs()) type = {.element = type.element};
      forget_subgraphs(node);
    }
    for (size_t i = 0; i < context.output_count(); ++i) {
      if (node.output(i)) assign_type(*node.output(i), std::move(context.outputs()[i]));
    }
  }

  std::vector<Type> infer_subgraph(Graph& graph, const std::vector<Type>& inputs) override {
    for (size_t i = 0; i < graph.inputs().size(); ++i) {
      assign_type(*graph.inputs()[i], i < inputs.size() ? inputs[i] : Type{});
    }
    for (const Node* node : graph.nodes()) infer(*node);
    std::vector<Type> outputs;
    for (const Value* output : graph.outputs()) outputs.push_back(type_with_contents(*output));
    return outputs;
  }

  Dim new_symbol(const Node& node, DimSymbol::Source source, int64_t lower_bound,
                 int64_t upper_bound) override {
    return symbols_.add(caller_ ? *caller_ : node, source, lower_bound, upper_bound);
  }

  Dim broadcast_symbol(const Node& node, const Dim& a, const Dim& b) override {
    return symbols_.broadcast(a, b, [&] { return ShapeHost::broadcast_symbol(node, a, b); });
  }

 private:
  bool infer_function_body(ShapeContext& context) {
    const Node& node = context.node();
    // The body would ignore an attribute that is newer than it.
    if (!fits_known_schema(node)) return false;
    std::vector<Type> types;
    std::vector<Type> present;
    for (const Value* input : node.inputs()) {
      types.push_back(input ? type_with_contents(*input) : Type{});
      if (input) present.push_back(types.back());
    }
    const std::unique_ptr<Model> body = expand_function(node, types);
    if (!body) return false;
    const Node* outer_caller = std::exchange(caller_, caller_ ? caller_ : &node);
    std::vector<Type> outputs = infer_subgraph(body->graph(), present);
    caller_ = outer_caller;
    auto output = outputs.begin();
    for (size_t i = 0; i < context.output_count() && output != outputs.end(); ++i) {
      if (node.output(i)) context.set_output(i, std::move(*output++));
    }
    return true;
  }

  Symbols symbols_;
  /// The user's node whose function body is being inferred.
  const Node* caller_ = nullptr;
};

ShapeInference::ShapeInference(Model& model)
    : implementation_(std::make_unique<Implementation>(model)) {}

ShapeInference::~ShapeInference() = default;

void ShapeInference::infer(Node& node) { implementation_->infer(node); }

void infer_shapes(Model& model) {
  ShapeInference inference(model);
  for (Node* node : model.graph().nodes()) inference.infer(*node);
}

}  // namespace onnxquant
