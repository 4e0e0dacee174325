#include <algorithm>
#include <array>
#include <unordered_set>

#include "onnxquant/exec/executor.h"
#include "onnxquant/ops/operator.h"
#include "onnxquant/pattern/queries.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/limits.h"
#include "rewrites.h"

namespace onnxquant {
namespace {

/// Empty unless shape inference has told it.
std::optional<int64_t> bytes_of_outputs(const Node& node) {
  int64_t total = 0;
  for (const Value* value : node.outputs()) {
    if (!value) continue;
    const Type& type = value->type;
    if (!type.shape || type.is_sequence || type.is_optional) return std::nullopt;
    Shape largest;
    for (const Dim& dim : *type.shape) largest.push_back(dim.upper_bound());
    try {
      total += byte_count(type.element, element_count(largest));
    } catch (const Error&) {
      return std::nullopt;  // unbounded, or too large to hold
    }
  }
  return total;
}

/// Whether the outputs are small enough to keep, judged before they are computed.
bool may_grow(const Node& node, GrowthBudget& budget) {
  const std::optional<int64_t> made = bytes_of_outputs(node);
  int64_t read = 0;
  int64_t freed = 0;
  std::unordered_set<const Value*> seen;
  for (const Value* value : node.inputs()) {
    if (!value || !seen.insert(value).second) continue;
    const Tensor& tensor = *value->constant();
    // A weight that is stored in half precision is a weight all the same.
    read += std::ssize(tensor.bytes()) * (node.is("Cast") && is_half(tensor.type()) ? 2 : 1);
    if (value->only_user()) freed += std::ssize(tensor.bytes());
  }
  return made && *made <= read + limits::kFoldedGrowthBytes && budget.spend(*made - freed);
}

/// Folding this Transpose would store a layer's weights a second time.
bool transposes_tied_weights(const Node& node) {
  const Value* weights = transposed_weights(node.output());
  return weights && !weights->only_user() &&
         std::ranges::all_of(node.output()->uses(), [](const Use& use) {
           return use.node->is("MatMul") && use.index == 1;
         });
}

/// Our QuantizeLinear divides in float32, as runtimes do unless the node asks otherwise.
bool rounds_exactly(const Node& node) {
  return node.op_type == "QuantizeLinear" && find_operator(node) &&
         node.attributes.get_int("precision", 0) <= static_cast<int>(DataType::kFloat);
}

void replace_with_constant(Value& value, Tensor tensor) {
  if (value.uses().empty()) return;
  value.hand_over_to(value.graph().add_constant(value.name(), std::move(tensor)));
}

}  // namespace

bool is_pure(const Node& node) {
  constexpr auto kRandom =
      std::to_array<std::string_view>({"Bernoulli", "Dropout", "Multinomial", "RandomNormal",
                                       "RandomNormalLike", "RandomUniform", "RandomUniformLike"});
  return node.subgraphs().empty() && !node.op_type.ends_with("uantizeLinear") &&
         std::ranges::count(kRandom, node.op_type) == 0 && find_operator(node);
}

std::vector<Datum> try_to_run(const Node& node, std::vector<Datum> inputs) {
  std::vector<Datum> results;
  try {
    results = run_node(node, std::move(inputs));
  } catch (const Error&) {
    return {};  // it may be in a branch that never runs
  }
  results.resize(node.outputs().size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.output(i) && !results[i].is_tensor()) return {};
  }
  return results;
}

bool fold_constants(Node& node, GrowthBudget& budget) {
  const auto is_fixed = [](const Value* value) { return !value || value->constant(); };
  if (!std::ranges::all_of(node.inputs(), is_fixed) || !(is_pure(node) || rounds_exactly(node)) ||
      transposes_tied_weights(node) || !may_grow(node, budget)) {
    return false;
  }
  std::vector<Datum> inputs;
  for (const Value* value : node.inputs()) inputs.push_back(value ? *value->constant() : Datum());
  std::vector<Datum> results = try_to_run(node, std::move(inputs));
  if (results.empty()) return false;
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.output(i)) replace_with_constant(*node.output(i), std::move(results[i].tensor()));
  }
  remove_with_inputs(node);
  return true;
}

bool fold_proved_contents(Node& node) {
  if (!has_form(node, 1) || !is_pure(node)) return false;
  const Type& type = node.output()->type;
  if (!type.contents || !type.shape || type.is_sequence || type.is_optional) return false;
  if (!is_integer(type.element) && type.element != DataType::kBool) return false;
  const std::optional<Shape> shape = constant_dims(*type.shape);
  const std::optional<Shape> contents = constant_dims(*type.contents);
  if (!shape || !contents) return false;
  replace_with_constant(*node.output(), Tensor::of(*shape, *contents).cast(type.element));
  remove_with_inputs(node);
  return true;
}

bool fold_reshape_target(Node& reshape) {
  if (!reshape.is("Reshape") || !has_form(reshape, 2) || reshape.constant_input(1)) return false;
  const std::optional<Dims>& sizes = reshape.input(1)->type.contents;
  const std::optional<Dims>& input = reshape.input(0)->type.shape;
  if (!sizes || !input) return false;
  Shape target;
  bool may_copy_zero = false;
  for (size_t i = 0; i < sizes->size(); ++i) {
    const std::optional<int64_t> size = (*sizes)[i].constant();
    const bool is_copied = !size && i < input->size() && (*sizes)[i] == (*input)[i];
    if (!is_copied && size.value_or(0) == 0) return false;
    target.push_back(size.value_or(0));  // 0 means the input's size
    may_copy_zero |= is_copied && (*input)[i].lower_bound() <= 0;
  }
  // ONNX Runtime works out a -1 beside a size of 0 only with allowzero.
  const auto free = std::ranges::find(target, -1);
  if (may_copy_zero && free != target.end() && reshape.attributes.get_int("allowzero", 0)) {
    const std::optional<Dims>& output = reshape.output()->type.shape;
    *free = output ? output->at(free - target.begin()).constant().value_or(0) : 0;
    if (*free == 0) return false;
  }
  reshape.attributes.erase("allowzero");
  replace_constant_input(reshape, 1, Tensor::vector(target), reshape.output()->name() + "_shape");
  return true;
}

}  // namespace onnxquant
