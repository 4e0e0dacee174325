#include <algorithm>
#include <cmath>

#include "onnxquant/support/limits.h"
#include "rewrites.h"

namespace onnxquant {
namespace {

/// y = x * scale + shift, for each channel.
struct Affine {
  std::vector<float> scale;
  std::vector<float> shift;
};

/// Which output channel each element of a weight belongs to. The weight is seen as
/// [groups, rows, channels of a group, run].
struct WeightLayout {
  int64_t groups = 1;
  int64_t rows = 1;
  int64_t group_channels = 1;
  int64_t run = 1;

  int64_t channels() const { return groups * group_channels; }
};

std::optional<WeightLayout> layout_of(const Node& layer) {
  const Tensor* weight = layer.constant_input(1);
  if (!is_weight(weight) || weight->rank() < 2) return std::nullopt;
  const int64_t first = weight->dim(0);
  if (layer.is("Conv") || (layer.is("Gemm") && layer.attributes.get_int("transB", 0))) {
    return WeightLayout{1, 1, first, weight->size() / first};
  }
  const int64_t groups = layer.attributes.get_int("group", 1);
  if (groups < 1 || first % groups != 0) return std::nullopt;
  return WeightLayout{groups, first / groups, weight->dim(1),
                      weight->size() / first / weight->dim(1)};
}

/// The constant's value for each channel, if it broadcasts along axis 1 alone of a tensor of
/// `rank`.
std::optional<std::vector<float>> per_channel(const Tensor* tensor, int rank, int64_t channels) {
  if (!is_weight(tensor) || tensor->rank() > rank) return std::nullopt;
  if (tensor->size() == 1)
    return std::vector<float>(channels, static_cast<float>(tensor->to_double()));
  const int axis = tensor->rank() - rank + 1;
  if (axis < 0 || tensor->dim(axis) != channels || tensor->size() != channels) return std::nullopt;
  return tensor->to_floats();
}

std::optional<Affine> affine_of_batch_norm(const Node& node, int64_t channels) {
  if (node.attributes.get_int("training_mode", 0)) return std::nullopt;
  std::vector<std::vector<float>> parameters;
  for (size_t i = 1; i <= 4; ++i) {
    const Tensor* tensor = node.constant_input(i);
    if (!is_weight(tensor) || tensor->size() != channels) return std::nullopt;
    parameters.push_back(tensor->to_floats());
  }
  const double epsilon = node.attributes.get_float("epsilon", 1e-5F);
  Affine affine{parameters[0], parameters[1]};
  for (int64_t c = 0; c < channels; ++c) {
    const double scale = affine.scale[c] / std::sqrt(parameters[3][c] + epsilon);
    affine.scale[c] = static_cast<float>(scale);
    affine.shift[c] = static_cast<float>(affine.shift[c] - parameters[2][c] * scale);
  }
  return affine;
}

/// `data` is the index of the operand that is not the constant.
std::optional<Affine> affine_of_arithmetic(const Node& node, size_t data, int rank,
                                           int64_t channels) {
  const auto operand = per_channel(node.constant_input(1 - data), rank, channels);
  if (!operand || (node.is("Div") && data == 1)) return std::nullopt;
  Affine affine{std::vector<float>(channels, 1), std::vector<float>(channels, 0)};
  for (int64_t c = 0; c < channels; ++c) {
    const float value = (*operand)[c];
    if (node.is("Mul")) affine.scale[c] = value;
    if (node.is("Div")) affine.scale[c] = 1 / value;
    if (node.is("Add")) affine.shift[c] = value;
    if (node.is("Sub")) affine.shift[c] = data == 0 ? -value : value;
    if (node.is("Sub") && data == 1) affine.scale[c] = -1;
  }
  return affine;
}

/// Undefined if a value no longer fits the type.
Tensor narrowed(const Tensor& floats, DataType type) {
  Tensor result = floats.cast(type);
  const Tensor widened = result.cast(DataType::kFloat);
  const auto is_finite = [](float value) { return std::isfinite(value); };
  return std::ranges::all_of(widened.values<float>(), is_finite) ? result : Tensor();
}

Tensor scaled(const Tensor& weight, const WeightLayout& layout, const std::vector<float>& scales) {
  const Tensor source = weight.cast(DataType::kFloat);
  Tensor result = Tensor::uninitialized(DataType::kFloat, weight.shape());
  const float* from = source.data<float>();
  float* to = result.mutable_data<float>();
  for (int64_t row = 0; row < layout.groups * layout.rows; ++row) {
    const float* row_scales = &scales[row / layout.rows * layout.group_channels];
    for (int64_t c = 0; c < layout.group_channels; ++c) {
      for (int64_t i = 0; i < layout.run; ++i) *to++ = *from++ * row_scales[c];
    }
  }
  return narrowed(result, weight.type());
}

/// A weight that others read is copied, which is worth it only up to a point.
bool scale_input(Node& layer, size_t index, const WeightLayout& layout,
                 const std::vector<float>& scales, GrowthBudget& budget) {
  if (std::ranges::count(scales, 1.0F) == std::ssize(scales)) return true;
  const Value& weight = *layer.input(index);
  const int64_t bytes = std::ssize(weight.constant()->bytes());
  if (!weight.only_user() && (bytes > limits::kFoldedGrowthBytes || !budget.spend(bytes)))
    return false;
  Tensor result = scaled(*weight.constant(), layout, scales);
  if (!result.is_defined()) return false;
  replace_constant_input(layer, index, std::move(result), weight.name());
  return true;
}

bool apply_affine(Node& layer, const WeightLayout& layout, const Affine& affine,
                  GrowthBudget& budget) {
  std::optional<std::vector<float>> bias = std::vector<float>(layout.channels(), 0);
  if (layer.input(2)) bias = per_channel(layer.constant_input(2), 2, layout.channels());
  if (!bias) return false;
  for (size_t c = 0; c < bias->size(); ++c)
    (*bias)[c] = (*bias)[c] * affine.scale[c] + affine.shift[c];
  const bool needs_bias = layer.input(2) || std::ranges::count(*bias, 0.0F) != std::ssize(*bias);
  Tensor new_bias = narrowed(Tensor::vector(*bias), layer.constant_input(1)->type());
  if (!new_bias.is_defined() || !scale_input(layer, 1, layout, affine.scale, budget)) return false;
  if (needs_bias) {
    replace_constant_input(layer, 2, std::move(new_bias), layer.input(1)->name() + "_bias");
  }
  return true;
}

Node* layer_before(const Value* value) {
  for (const char* op_type : {"Conv", "ConvTranspose", "Gemm"}) {
    Node* layer = exclusive_producer(value, op_type);
    if (layer && layer->attributes.get_float("beta", 1) == 1) return layer;
  }
  return nullptr;
}

bool fold_factor(Node& gemm, std::string_view attribute, size_t index, GrowthBudget& budget) {
  const float factor = gemm.attributes.get_float(attribute, 1);
  const Tensor* tensor = gemm.constant_input(index);
  if (factor == 1) return false;
  if (gemm.input(index) &&
      !(is_weight(tensor) && scale_input(gemm, index, {.run = tensor->size()}, {factor}, budget))) {
    return false;
  }
  gemm.attributes.erase(attribute);
  return true;
}

}  // namespace

bool fold_into_weights(Node& node, GrowthBudget& budget) {
  const bool is_batch_norm = node.is("BatchNormalization");
  const bool is_arithmetic = node.is("Add") || node.is("Sub") || node.is("Mul") || node.is("Div");
  if (!(is_batch_norm || is_arithmetic) || !has_form(node, 2)) return false;
  const size_t data = is_arithmetic && node.constant_input(0) ? 1 : 0;
  Node* layer = layer_before(node.input(data));
  const std::optional<WeightLayout> layout = layer ? layout_of(*layer) : std::nullopt;
  if (!layout) return false;
  const int rank = layer->constant_input(1)->rank();
  const std::optional<Affine> affine =
      is_batch_norm ? affine_of_batch_norm(node, layout->channels())
                    : affine_of_arithmetic(node, data, rank, layout->channels());
  if (!affine || !apply_affine(*layer, *layout, *affine, budget)) return false;
  replace_node(node, *layer->output());
  return true;
}

bool fold_gemm_factors(Node& gemm, GrowthBudget& budget) {
  if (!gemm.is("Gemm") || !has_form(gemm, 2)) return false;
  const bool folded_alpha = fold_factor(gemm, "alpha", gemm.constant_input(1) ? 1 : 0, budget);
  return fold_factor(gemm, "beta", 2, budget) || folded_alpha;
}

}  // namespace onnxquant
