// Of the runtime's integer products only QGemm takes a bias from a QDQ model, and it takes only
// matrices. Between the two layers of a feed-forward block every row is by itself, so one Flatten
// and one Reshape serve both. That spares two passes over the block's tensors, and gets the
// activation its fastest kernel.
#include <algorithm>
#include <cmath>
#include <set>

#include "biased_product.h"
#include "emit/writer.h"
#include "guards.h"
#include "onnxquant/io/opsets.h"
#include "onnxquant/pattern/queries.h"
#include "onnxquant/support/text.h"
#include "passes.h"

namespace onnxquant {
namespace {

constexpr int kAllowzeroOpset = 14;
/// The longest spelling of an activation, with the pairs in it, has fewer.
constexpr size_t kMostInnerValues = 32;

struct Block {
  BiasedProduct up;
  BiasedProduct down;
  /// What lies between them.
  std::vector<Value*> inner;
};

bool is_whole_conversion(const Node& node) {
  return is_one_of(node, {"QuantizeLinear", "DequantizeLinear"}) && node.output() &&
         node.constant_input(1) && node.constant_input(1)->size() == 1;
}

std::optional<Block> find_block(const BiasedProduct& up) {
  Block block{.up = up, .inner = {up.add->output()}};
  std::set<const Node*> between;
  for (size_t i = 0; i < block.inner.size(); ++i) {
    if (i == kMostInnerValues) return {};
    for (const auto& [node, index] : block.inner[i]->uses()) {
      if (&node->graph() != &up.add->graph()) return {};
      if (is_elementwise(*node) || is_whole_conversion(*node)) {
        if (between.insert(node).second) block.inner.push_back(node->output());
        continue;
      }
      const std::optional<BiasedProduct> down = as_biased_product(*node);
      if (!down || block.down.product) return {};
      block.down = *down;
    }
  }
  const auto has_own_rows = [&](const Value* operand) {
    return !operand || std::ranges::count(block.inner, operand) > 0 ||
           (operand->constant() && operand->constant()->rank() <= 1);
  };
  const bool is_closed = std::ranges::all_of(
      between, [&](const Node* node) { return std::ranges::all_of(node->inputs(), has_own_rows); });
  const bool restores_width =
      block.down.product && block.down.weights().dim(1) == up.weights().dim(0);
  return is_closed && restores_width ? std::optional(block) : std::nullopt;
}

/// The bias as int32 at the scale of the product, or null if it does not fit.
Value* integer_bias(const BiasedProduct& layer) {
  if (!layer.bias->constant()) return layer.bias;
  const std::optional<float> input_scale = given_scale(*layer.product->input(0));
  if (!input_scale) return nullptr;
  const Tensor& weight_scales = *layer.product->input(1)->producer()->constant_input(1);
  std::vector<float> scales = weight_scales.to_floats();
  for (float& scale : scales) scale *= *input_scale;
  std::vector<int32_t> steps;
  for (const float value : layer.bias_values()) {
    // The products need the other half of the range.
    const double exact = double{value} / scales[steps.size() % scales.size()];
    if (!(std::abs(exact) < 1 << 30)) return nullptr;
    steps.push_back(static_cast<int32_t>(std::lround(exact)));
  }
  const Writer writer = Writer::before(*layer.product);
  const std::string& name = layer.bias->name();
  return &writer.add(
      "DequantizeLinear",
      {&writer.constant(cat(name, "_q"), Tensor::vector(steps)),
       &writer.constant(cat(name, "_scale"), Tensor::of(weight_scales.shape(), scales))},
      cat(name, "_dq"), DataType::kFloat, {{"axis", int64_t{0}}});
}

/// Returns the result, which has taken the place and the name of the Add's.
Value& write_as_gemm(const BiasedProduct& layer, Value& bias) {
  Node& product = *layer.product;
  product.graph().move_node(product, layer.add);
  product.op_type = "Gemm";
  product.set_input(2, &bias);
  layer.add->output()->hand_over_to(*product.output());
  product.graph().remove_node(*layer.add);
  return *product.output();
}

void forget_shape(Value& value) {
  value.type.shape.reset();
  value.declared = {};
}

void flatten(Block block, Node& quantize, bool allows_zero) {
  Value* up_bias = integer_bias(block.up);
  Value* down_bias = integer_bias(block.down);
  if (!up_bias || !down_bias) return;
  Value& input = *quantize.input(0);
  const Writer first = Writer::before(quantize);
  Value& shape = first.add("Shape", {&input}, cat(input.name(), "_shape"), DataType::kInt64);
  quantize.set_input(0, &first.add("Flatten", {&input}, cat(input.name(), "_rows"),
                                   DataType::kFloat, {{"axis", int64_t{-1}}}));
  block.inner[0] = &write_as_gemm(block.up, *up_bias);
  for (Value* value : block.inner) forget_shape(*value);
  guard_from_clamp(*block.up.product);

  Value& rows = write_as_gemm(block.down, *down_bias);
  Value& result = Writer::after(rows).append("Reshape", rows, shape, "_rows");
  if (allows_zero) result.producer()->attributes.set("allowzero", int64_t{1});
  forget_shape(rows);
}

/// The QuantizeLinear of a float tensor that only this layer reads, or null.
Node* own_quantizer(const Node& layer, const NodePlan& planned, const Plan& plan) {
  if (planned.input_pair < 0 || plan.pairs[planned.input_pair].at_source) return nullptr;
  const Value* integers = layer.input(0)->producer()->input(0);
  const bool is_own = only_local_user(*layer.input(0)) && only_local_user(*integers) &&
                      is_made_by(integers, "QuantizeLinear");
  return is_own ? integers->producer() : nullptr;
}

}  // namespace

void flatten_feed_forward_blocks(Model& model, const Plan& plan) {
  // An old BatchNormalization with training outputs has no form in later opsets.
  bool may_raise = true;
  model.graph().for_each_node([&](const Node& node) {
    may_raise &= !node.is("BatchNormalization") || node.outputs().size() == 1;
  });
  for (const NodePlan& planned : plan.layers()) {
    Node& node = model.node(planned.node);
    const std::optional<BiasedProduct> up = as_biased_product(node);
    if (!up || !planned.has(Mode::kStatic)) continue;
    const std::optional<Dims> dims = node.output()->type.shape;
    Node* quantize = own_quantizer(node, planned, plan);
    const std::optional<Block> block = find_block(*up);
    if (!dims || dims->size() < 3 || !quantize || !block) continue;
    // Without allowzero, a size of 0 copies that of the matrix, which is right for the first only.
    const bool allows_zero = std::any_of(dims->begin() + 1, dims->end(),
                                         [](const Dim& dim) { return dim.lower_bound() <= 0; });
    if (allows_zero && !may_raise) continue;
    if (allows_zero) raise_opset(model, kAllowzeroOpset);
    flatten(*block, *quantize, allows_zero);
  }
}

}  // namespace onnxquant
