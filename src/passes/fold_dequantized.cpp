// A runtime runs a layer as integer only if its weights come straight from the DequantizeLinear.
#include "rewrites.h"

namespace onnxquant {
namespace {

/// Where a Transpose or a Reshape puts an axis. Empty if it splits or merges that one.
std::optional<int64_t> moved_axis(const Node& node, const Shape& from, const Shape& to,
                                  int64_t axis) {
  const int64_t rank = std::ssize(from);
  if (axis < 0) axis += rank;
  if (axis < 0 || axis >= rank) return {};
  if (node.is("Transpose")) {
    const std::vector<int64_t> order = node.attributes.get_ints("perm");
    return order.empty() ? rank - 1 - axis : std::ranges::find(order, axis) - order.begin();
  }
  const int64_t before = element_count(std::span(from).first(axis));
  for (size_t moved = 0; moved < to.size(); ++moved) {
    if (to[moved] == from[axis] && element_count(std::span(to).first(moved)) == before)
      return moved;
  }
  return {};
}

}  // namespace

bool fold_into_levels(Node& node) {
  const bool rearranges = node.is("Transpose") || node.is("Reshape") || node.is("Flatten") ||
                          node.is("Squeeze") || node.is("Unsqueeze");
  if (!rearranges || !has_form(node, 1)) return false;
  Node* dequantize = exclusive_producer(node.input(0), "DequantizeLinear");
  const Tensor* levels = dequantize ? dequantize->constant_input(0) : nullptr;
  // Shared levels would be stored twice.
  if (!levels || !dequantize->input(0)->only_user() || !dequantize->constant_input(1) ||
      dequantize->attributes.get_int("block_size", 0) != 0) {
    return false;
  }
  std::vector<Datum> inputs{*levels};
  for (const Value* value : std::span(node.inputs()).subspan(1)) {
    if (value && !value->constant()) return false;
    inputs.push_back(value ? *value->constant() : Datum());
  }
  std::vector<Datum> results = try_to_run(node, std::move(inputs));
  if (results.empty()) return false;
  Tensor& moved = results[0].tensor();
  if (dequantize->constant_input(1)->size() != 1) {
    const std::optional<int64_t> axis =
        moved_axis(node, levels->shape(), moved.shape(), dequantize->attributes.get_int("axis", 1));
    if (!axis) return false;
    dequantize->attributes.set("axis", *axis);
  }
  dequantize->input(0)->set_constant(std::move(moved));
  replace_node(node, *dequantize->output());
  return true;
}

}  // namespace onnxquant
