#include "node_runner.h"

#include "onnxquant/exec/executor.h"
#include "onnxquant/io/opsets.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

/// Without sizes, so that one body serves samples of every shape.
Type general_type(const Datum& datum) {
  if (!datum.is_tensor()) return {.is_sequence = datum.is_sequence()};
  Type type{.element = datum.tensor().type(), .shape = Dims{}};
  for (int axis = 0; axis < datum.tensor().rank(); ++axis) {
    type.shape->push_back(Dim::symbol({.source = DimSymbol::Source::kNotInferred}));
  }
  return type;
}

}  // namespace

struct NodeRunner::Body {
  explicit Body(std::unique_ptr<Model> expanded) : model(std::move(expanded)), executor(*model) {}

  std::unique_ptr<Model> model;
  Executor executor;
};

NodeRunner::NodeRunner() = default;

NodeRunner::~NodeRunner() = default;

const NodeRunner::Body& NodeRunner::body_for(KernelContext& context) {
  std::vector<int> key{context.node().id()};
  for (const Datum& input : context.inputs()) {
    key.push_back(input.is_tensor() ? static_cast<int>(input.tensor().type()) : 0);
    key.push_back(input.is_tensor() ? input.tensor().rank() : int{input.is_sequence()});
  }
  const std::lock_guard lock(mutex_);
  std::unique_ptr<Body>& body = bodies_[key];
  if (!body) {
    std::vector<Type> types;
    for (const Datum& input : context.inputs()) types.push_back(general_type(input));
    std::unique_ptr<Model> model = expand_function(context.node(), types);
    require<UnsupportedError>(model, "it has neither a kernel nor a function body");
    body = std::make_unique<Body>(std::move(model));
  }
  return *body;
}

void NodeRunner::run(const Operator* op, KernelContext& context) {
  require<UnsupportedError>(op, "the operator is unknown");
  if (op->run) {
    run_operator(*op, context);
    return;
  }
  const Body& body = body_for(context);
  const std::vector<Value*>& formals = body.model->graph().inputs();
  Feeds feeds;
  for (size_t i = 0, next = 0; i < context.input_count() && next < formals.size(); ++i) {
    if (context.node().input(i)) feeds[formals[next++]->name()] = context.datum(i);
  }
  std::vector<std::optional<Datum>> results = body.executor.run(feeds);
  for (size_t i = 0, next = 0; i < context.output_count(); ++i) {
    if (!context.wants_output(i)) continue;
    require<UnsupportedError>(next < results.size() && results[next],
                              "its function body cannot be computed");
    context.set_output(i, std::move(*results[next++]));
  }
}

}  // namespace onnxquant
