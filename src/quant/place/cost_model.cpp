#include "cost_model.h"

#include <algorithm>

#include "onnxquant/pattern/queries.h"

namespace onnxquant {
namespace {

/// The channels in a block on AVX2. AVX-512 has 16, so this errs in favour of float.
constexpr int64_t kFloatBlock = 8;
constexpr double kCacheBytes = 1 << 20;
/// Padding or repeating channels, in passes of a change of layout.
constexpr double kRewritePasses = 4;
/// An integer Mul that broadcasts works in short runs, and takes this much longer.
constexpr double kBroadcastSlowdown = 2;
constexpr double kUnblockedPoolSlowdown = 4;
/// Normalizations, Softmax and the like, in passes of a float Mul.
constexpr double kOtherOperatorPasses = 2;

int64_t round_up(int64_t value, int64_t step) { return (value + step - 1) / step * step; }

bool is_convolution(const Unit& unit) {
  return unit.layer && unit.layer->kind != Layer::Kind::kMatrix && !unit.is_table();
}

bool is_pool(const Unit& unit) { return unit.role == Role::kAverages || unit.node->is("MaxPool"); }

// The same choice as in tools/bench/cost_probes.py.
Kernel layer_kernel(const Layer& layer, bool integer) {
  if (layer.kind == Layer::Kind::kMatrix) return Kernel::kMatrix;
  if (layer.kind == Layer::Kind::kConvTranspose) return Kernel::kUnfolded;
  const int64_t inputs = layer.input_channels / layer.groups;
  const int64_t outputs = layer.output_channels / layer.groups;
  const Kernel dense = layer.taps == 1 ? Kernel::kPointwise : Kernel::kDense;
  if (integer) {
    if (layer.is_depthwise()) {
      return layer.groups % 16 == 0 ? Kernel::kDepthwise : Kernel::kOddDepthwise;
    }
    if (layer.groups > 1 || inputs % 4 != 0 || outputs % 8 != 0) return Kernel::kUnfolded;
    return inputs < 8 && layer.taps > 1 ? Kernel::kFewInputs : dense;
  }
  if (layer.weight->constant()->rank() != 4) return Kernel::kUnfolded;
  if (layer.is_depthwise()) return layer.groups % 4 == 0 ? Kernel::kDepthwise : Kernel::kUnfolded;
  if (layer.groups > 1) return inputs % 16 == 0 && outputs % 16 == 0 ? dense : Kernel::kUnfolded;
  if (inputs < 8) return Kernel::kFewInputs;
  return inputs % 4 == 0 ? dense : Kernel::kUnfolded;
}

Layer rewritten(Layer layer, Rewrite rewrite) {
  if (rewrite == Rewrite::kPadInputChannels)
    layer.input_channels = round_up(layer.input_channels, 4);
  if (rewrite == Rewrite::kRepeatInputChannels) {
    layer.input_channels = layer.groups = layer.output_channels;
  }
  return layer;
}

double window_size(const Node& node) {
  double taps = 1;
  for (const int64_t side : node.attributes.get_ints("kernel_shape"))
    taps *= static_cast<double>(side);
  return taps;
}

/// The length that a product of two activations sums over, as far as their shapes tell.
double inner_length(const Node& node) {
  constexpr double kTypical = 64;
  const Value* left = node.input(0);
  if (!left || !left->type.shape || left->type.shape->empty()) return kTypical;
  return static_cast<double>(left->type.shape->back().constant().value_or(kTypical));
}

}  // namespace

CostModel::CostModel(std::span<const CostTable> tables, const PlacementContext& given)
    : seen_(given.seen), rewrites_(given.target.rewrites) {
  for (auto& both : rates_) both.fill({.calls = 0});
  const double share = 1 / static_cast<double>(std::max<size_t>(tables.size(), 1));
  for (const CostTable& table : tables) {
    for (const KernelCost& row : table) {
      Work& mean = rates_[static_cast<size_t>(row.kernel)][row.integer];
      for (const auto rate : {&Work::calls, &Work::products, &Work::inputs, &Work::outputs,
                              &Work::weights, &Work::windows, &Work::spilled}) {
        mean.*rate += row.rates.*rate * share;
      }
    }
  }
}

double CostModel::time(Kernel kernel, bool integer, const Work& work) const {
  const Work& rates = rates_[static_cast<size_t>(kernel)][integer];
  return rates.calls * work.calls + rates.products * work.products + rates.inputs * work.inputs +
         rates.outputs * work.outputs + rates.weights * work.weights +
         rates.windows * work.windows + rates.spilled * work.spilled;
}

double CostModel::pass_time(Kernel kernel, bool integer, const Value& value) const {
  return seen_.trips(value) * time(kernel, integer, {.outputs = seen_.elements(value)});
}

double CostModel::layer_time(const Layer& original, bool integer, Rewrite rewrite) const {
  const Layer layer = rewritten(original, rewrite);
  const Kernel kernel = layer_kernel(layer, integer);
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double growth = real(layer.input_channels) / real(original.input_channels);
  const double inputs = seen_.elements(*layer.input) * growth;
  const double outputs = seen_.elements(*layer.output);
  const double positions = layer.kind == Layer::Kind::kConvTranspose
                               ? inputs / real(layer.input_channels)
                               : outputs / real(layer.output_channels);
  const int64_t group_outputs = layer.output_channels / layer.groups;
  const int64_t width = layer.is_depthwise()
                            ? layer.groups
                            : layer.groups * round_up(group_outputs, integer ? 16 : kFloatBlock);
  const int64_t depth = layer.taps * (layer.input_channels / layer.groups);
  const Work work{
      .products = positions * real(width) * real(depth),
      .inputs = inputs,
      .outputs = outputs,
      .weights = real(layer.weight->constant()->size()),
      .windows = positions * real(layer.taps * (kernel == Kernel::kUnfolded ? layer.groups : 1)),
      .spilled = std::max((inputs + outputs) * (integer ? 1 : 4) - kCacheBytes, 0.0)};
  const double copying = rewrite == Rewrite::kNone
                             ? 0
                             : time(Kernel::kReorder, true, {.outputs = kRewritePasses * inputs});
  return seen_.trips(*layer.output) * (time(kernel, integer, work) + copying);
}

Rewrite CostModel::fastest_form(const Layer& layer) const {
  if (layer.kind != Layer::Kind::kConv || layer.is_depthwise() || given_scale(*layer.input)) {
    return Rewrite::kNone;
  }
  Rewrite other = Rewrite::kNone;
  if (layer.groups == 1 && layer.input_channels % 4 != 0) other = Rewrite::kPadInputChannels;
  if (layer.groups > 1 && layer.groups == layer.input_channels)
    other = Rewrite::kRepeatInputChannels;
  const bool gains = std::ranges::count(rewrites_, other) > 0 &&
                     layer_time(layer, true, other) < layer_time(layer, true, Rewrite::kNone);
  return gains ? other : Rewrite::kNone;
}

double CostModel::operator_time(const Unit& unit, bool integer) const {
  const Node& node = *unit.node;
  const Value& output = *unit.outputs[0];
  const double outputs = seen_.elements(output);
  const auto input_size = [&](int index) {
    return node.input(index) ? seen_.elements(*node.input(index)) : 0;
  };
  const auto pass = [&](Kernel kernel) { return pass_time(kernel, integer, output); };
  const auto run = [&](Kernel kernel, const Work& work) {
    return seen_.trips(output) * time(kernel, integer, work);
  };
  const auto pool = [&](Kernel kernel) {
    return run(kernel, {.products = outputs * window_size(node)});
  };
  if (node.is("MaxPool")) return pool(Kernel::kMaxPool);
  if (node.is("AveragePool")) return pool(Kernel::kAveragePool);
  if (node.is("GlobalAveragePool")) return run(Kernel::kGlobalPool, {.inputs = input_size(0)});
  if (node.is("Resize")) return pass(Kernel::kResize);
  if (node.is("Transpose")) return pass(Kernel::kReorder);
  if (is_one_of(node, {"Reshape", "Flatten", "Squeeze", "Unsqueeze"})) return 0;
  // As floats, these are fused into the convolution before them, for about the price of a copy.
  if (node.is("Add") || node.is("HardSigmoid"))
    return pass(integer ? Kernel::kAdd : Kernel::kConcat);
  if (node.is("Mul")) {
    return pass(Kernel::kMul) *
           (integer && input_size(0) != input_size(1) ? kBroadcastSlowdown : 1);
  }
  switch (unit.role) {
    case Role::kActivates:
      return pass(integer ? Kernel::kLookup : Kernel::kMul);
    case Role::kJoins:
    case Role::kClamps:
    case Role::kMovesValues:
      return pass(Kernel::kConcat);
    case Role::kWeighted:
      return run(Kernel::kMatrix, {.products = outputs * inner_length(node)});
    default:
      return pass(Kernel::kMul) * kOtherOperatorPasses;
  }
}

double CostModel::float_time(const Unit& unit) const {
  if (unit.is_table()) return 0;
  return unit.layer ? layer_time(*unit.layer, false, Rewrite::kNone) : operator_time(unit, false);
}

double CostModel::unblocked_surcharge(const Unit& unit) const {
  if (unit.node->is("Resize"))
    return std::max(operator_time(unit, true) - operator_time(unit, false), 0.0);
  return is_pool(unit) ? operator_time(unit, false) * (kUnblockedPoolSlowdown - 1) : 0;
}

double CostModel::integer_time(const Unit& unit) const {
  if (unit.is_table()) return 0;
  return unit.layer ? layer_time(*unit.layer, true, fastest_form(*unit.layer))
                    : operator_time(unit, true);
}

Layout CostModel::layout(const Unit& unit) {
  if (is_convolution(unit)) return Layout::kConvolution;
  const Node& node = *unit.node;
  const bool follows = unit.role == Role::kCombines || unit.role == Role::kActivates ||
                       unit.role == Role::kClamps || unit.role == Role::kAverages ||
                       unit.role == Role::kJoins || node.is("MaxPool") || node.is("Resize");
  return follows ? Layout::kAny : Layout::kPlain;
}

bool CostModel::is_blocked(const Unit& unit) {
  if (unit.layer)
    return is_convolution(unit) && layer_kernel(*unit.layer, false) != Kernel::kUnfolded;
  if (!is_pool(unit) && unit.role != Role::kJoins) return true;
  const auto& shape = unit.outputs[0]->type.shape;
  return !shape || (shape->size() == 4 && (*shape)[1].constant().value_or(0) % kFloatBlock == 0);
}

}  // namespace onnxquant
