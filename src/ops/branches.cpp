// If, and the optionals that it is used to test.
#include "core/varying_types.h"
#include "onnxquant/ops/operator.h"
#include "onnxquant/ops/unavailable.h"

namespace onnxquant {
namespace {

void infer_if(ShapeContext& context) {
  const Node& node = context.node();
  const std::vector<Type> a = context.host().infer_subgraph(node.subgraph("then_branch"), {});
  const std::vector<Type> b = context.host().infer_subgraph(node.subgraph("else_branch"), {});
  const auto condition = context.constant_ints(0);
  if (condition && condition->size() == 1) {
    const SubgraphBoundary boundary(context);
    const std::vector<Type>& taken = condition->front() ? a : b;
    for (size_t i = 0; i < taken.size(); ++i) context.set_output(i, boundary.exported(taken[i]));
    return;
  }
  // A dim on which the branches agree can only be made of outer symbols.
  for (size_t i = 0; i < a.size() && i < b.size(); ++i) {
    context.set_output(i, either_type(context, a[i], b[i]));
  }
}

void run_if(KernelContext& context) {
  const bool condition = needed(context.datum(0)).tensor().to_int() != 0;
  const Graph& branch = context.node().subgraph(condition ? "then_branch" : "else_branch");
  require(branch.outputs().size() == context.output_count(), "it has ", context.output_count(),
          " outputs, but its branch has ", branch.outputs().size());
  context.outputs() = context.run_subgraph(branch, {});
}

void infer_optional(ShapeContext& context) {
  Type type = context.input(0);
  type.is_optional = true;
  type.contents.reset();
  context.set_output(0, type);
}

void run_optional(KernelContext& context) {
  if (context.has_input(0)) context.set_output(0, context.datum(0));
}

void infer_has_element(ShapeContext& context) { context.set_output(0, DataType::kBool, Dims{}); }

void run_has_element(KernelContext& context) {
  context.set_output(0, Tensor::scalar(context.has_input(0)));
}

void infer_get_element(ShapeContext& context) {
  Type type = context.input(0);
  type.is_optional = false;
  context.set_output(0, type);
}

void run_get_element(KernelContext& context) {
  require(context.has_input(0), "the optional is empty");
  context.set_output(0, context.datum(0));
}

const OperatorFamily kBranches{
    {"If", infer_if, run_if, Role::kFloatOnly, Precision::kAny},
    {"Optional", infer_optional, run_optional, Role::kFloatOnly, Precision::kAny},
    {"OptionalHasElement", infer_has_element, run_has_element, Role::kFloatOnly, Precision::kAny},
    {"OptionalGetElement", infer_get_element, run_get_element, Role::kFloatOnly, Precision::kAny},
};

}  // namespace
}  // namespace onnxquant
