#include "cost_model.h"

#include <algorithm>
#include <cmath>

#include "onnxquant/pattern/queries.h"

namespace onnxquant {
namespace {

using enum Kernel;

/// The channels in a block on AVX2, and on AVX-512.
constexpr int64_t kNarrowBlock = 8;
constexpr int64_t kWideBlock = 16;
constexpr double kOwnCacheBytes = 1 << 20;
/// Weights start to leave the shared cache at the first size, and at the second none stay.
constexpr double kCachedBytes = 4 << 20;
constexpr double kUncachedBytes = 64 << 20;
/// For an axis of which nothing is known.
constexpr double kTypicalLength = 64;

double real(int64_t count) { return static_cast<double>(count); }

int64_t round_up(int64_t value, int64_t step) { return (value + step - 1) / step * step; }

Arithmetic arithmetic_of(bool integer) { return integer ? Arithmetic::kInt8 : Arithmetic::kFloat; }

double spilled(double elements, bool integer) {
  return std::max(elements * (integer ? 1 : 4) - kOwnCacheBytes, 0.0);
}

bool is_convolution(const Unit& unit) {
  return unit.layer && unit.layer->kind != Layer::Kind::kMatrix && !unit.is_table();
}

bool is_pool(const Unit& unit) { return unit.role == Role::kAverages || unit.node->is("MaxPool"); }

Kernel convolution_kernel(const Layer& layer, bool integer) {
  if (layer.kind == Layer::Kind::kConvTranspose) return kConvTranspose;
  const int64_t inputs = layer.input_channels / layer.groups;
  const int64_t outputs = layer.output_channels / layer.groups;
  const int rank = layer.weight->constant()->rank();
  const Kernel dense = layer.taps == 1 ? kPointwise : kDense;
  if (integer) {
    if (layer.is_depthwise()) return layer.groups % 16 == 0 ? kDepthwise : kOddDepthwise;
    if (layer.groups > 1) return kGrouped;
    if (inputs % 4 != 0 || outputs % 8 != 0) return kUnfolded;
    return inputs < 8 && layer.taps > 1 ? kFewInputs : dense;
  }
  if (layer.is_depthwise()) return rank == 4 && layer.groups % 4 == 0 ? kDepthwise : kOddDepthwise;
  if (layer.groups > 1)
    return rank == 4 && inputs % 16 == 0 && outputs % 16 == 0 ? dense : kGrouped;
  if (rank != 4) return rank == 3 ? kConv1d : kUnfolded;
  if (inputs < 8) return kFewInputs;
  return inputs % 4 == 0 ? dense : kUnfolded;
}

bool has_ragged_groups(const Layer& layer) {
  const int64_t block = kNarrowBlock * layer.groups;
  return layer.input_channels % block != 0 || layer.output_channels % block != 0;
}

Layer rewritten(Layer layer, Rewrite rewrite) {
  if (rewrite == Rewrite::kPadInputChannels)
    layer.input_channels = round_up(layer.input_channels, 4);
  if (rewrite == Rewrite::kRepeatInputChannels) {
    layer.input_channels = layer.groups = layer.output_channels;
  }
  return layer;
}

/// Most runtimes fail to convolve an empty picture, and the data may leave a model without boxes.
/// Weights that others read too would be stored twice.
bool can_be_convolution(const Layer& layer) {
  constexpr size_t kHighestRank = 5;
  const std::optional<Dims>& dims = layer.node->output()->type.shape;
  const auto is_given = [](const Dim& dim) {
    return std::ranges::all_of(dim.symbols(), [](const DimSymbol* symbol) {
      return symbol->source == DimSymbol::Source::kInput;
    });
  };
  return layer.is_plain_product() && !layer.is_transposed && layer.weight->only_user() && dims &&
         dims->size() >= 2 && dims->size() <= kHighestRank &&
         std::all_of(dims->begin() + 1, dims->end() - 1, is_given);
}

Rewrite other_form(const Layer& layer, const QuantOptions& options) {
  if (given_scale(*layer.input)) return Rewrite::kNone;
  if (can_be_convolution(layer)) return Rewrite::kAsConvolution;
  if (layer.kind != Layer::Kind::kConv || layer.is_depthwise()) return Rewrite::kNone;
  if (layer.groups > 1 && layer.groups == layer.input_channels)
    return Rewrite::kRepeatInputChannels;
  // Only x86's kernels take input channels in fours.
  const bool pads = layer.groups == 1 && layer.input_channels % 4 != 0 && !is_for_arm(options);
  return pads ? Rewrite::kPadInputChannels : Rewrite::kNone;
}

double product_of(const std::vector<int64_t>& numbers) {
  double product = 1;
  for (const int64_t number : numbers) product *= real(number);
  return product;
}

bool is_view(const Node& node) {
  return is_one_of(node, {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"});
}

/// Whether neighbours in its output are not neighbours in its input.
bool scatters_elements(const Node& node) {
  const std::vector<int64_t> order = node.attributes.get_ints("perm");
  if (node.is("Transpose")) return order.empty() || order.back() + 1 != std::ssize(order);
  const Tensor* steps = node.is("Slice") ? node.constant_input(4) : nullptr;
  return is_one_of(node, {"DepthToSpace", "SpaceToDepth", "GatherElements", "GridSample"}) ||
         (steps && product_of(steps->to_ints()) != 1);
}

Kernel operator_kernel(const Unit& unit, bool integer) {
  const Node& node = *unit.node;
  const std::string& type = node.op_type;
  if (is_view(node)) return kNode;
  if (node.is("MaxPool")) return kMaxPool;
  if (node.is("AveragePool")) return kAveragePool;
  if (type.starts_with("Global") || type.starts_with("Reduce")) return kReduce;
  if (node.is("Resize")) {
    return node.attributes.get_string("mode", "nearest") == "nearest" ? kResize : kInterpolate;
  }
  if (node.is("Transpose") || scatters_elements(node)) return kTranspose;
  if (is_one_of(node, {"Mul", "Div", "BatchNormalization"})) return kMul;
  if (type.ends_with("Normalization") || type.ends_with("Norm")) return kNormalize;
  if (type.ends_with("Softmax")) return kSoftmax;
  if (type.ends_with("Gelu")) return kGelu;
  if (is_one_of(node, {"Add", "Sub", "Sum", "Neg", "Max", "Min", "Where"})) return kAdd;
  if (node.is("HardSigmoid")) return integer ? kAdd : kClamp;
  if (is_one_of(node, {"LeakyRelu", "PRelu", "HardSwish"})) return integer ? kFunction : kClamp;
  if (unit.role == Role::kClamps) return kClamp;
  const bool copies = unit.role == Role::kJoins || unit.role == Role::kMovesValues ||
                      is_one_of(node, {"Pad", "Expand", "Tile", "Cast", "ConstantOfShape"});
  return copies ? kCopy : kFunction;
}

}  // namespace

bool wants_every_layer(double float_nanoseconds, const QuantOptions& options) {
  return options.prefer == Preference::kSize ||
         (!options.costs && float_nanoseconds < kTinyNanoseconds);
}

CostModel::CostModel(std::span<const Costs> cpus, const PlacementContext& given)
    : cpus_(cpus), given_(given), seen_(given.seen), fusions_(find_fusions(given.model)) {
  given.model.graph().for_each_node([&](const Node& node) {
    const bool multiplies = role_of(node) == Role::kWeighted && node.input(1) && node.output();
    const Value* tied = multiplies ? transposed_weights(node.input(1)) : nullptr;
    const Tensor* weights = tied ? tied->constant() : node.constant_input(1);
    if (multiplies && weights && seen_.trips(*node.output()) > 0)
      all_weights_ += real(weights->size());
  });
}

double CostModel::time(const Charge& charge) const {
  double sum = 0;
  for (const Costs& cpu : cpus_) sum += cpu->time(charge) / real(std::ssize(cpus_));
  return sum;
}

double CostModel::time(const Bill& bill) const {
  double sum = 0;
  for (const Charge& charge : bill) sum += time(charge);
  return sum;
}

/// As if every layer had that arithmetic, so that one layer's cost does not depend on the others.
double CostModel::streamed_share(Arithmetic arithmetic) const {
  constexpr std::array kBytes{4.0, 1.0, 0.5, 1.0};
  const double bytes = all_weights_ * kBytes[static_cast<size_t>(arithmetic)];
  if (seen_.is_cold()) return 1;
  return std::clamp((bytes - kCachedBytes) / (kUncachedBytes - kCachedBytes), 0.0, 1.0);
}

Charge CostModel::pass(Kernel kernel, bool integer, const Value& value) const {
  const double elements = seen_.elements(value);
  const Node* writer = value.producer();
  const bool may_fuse = kernel == kConvert && integer && writer &&
                        (writer->is("Conv") || fusions_[writer->id()] == Fusion::kEpilogue);
  Work work{.calls = may_fuse ? 0.0 : 1.0,
            .spilled = spilled(2 * elements, integer && kernel == kReorder)};
  (may_fuse ? work.fused : work.outputs) = elements;
  return {kernel, arithmetic_of(integer), work, seen_.trips(value)};
}

Charge CostModel::product(const Layer& layer, Arithmetic arithmetic) const {
  const double inputs = seen_.elements(*layer.input);
  const double rows = inputs / real(layer.input_channels / layer.groups);
  const double width = real(layer.output_channels);
  const double depth = real(layer.input_channels / layer.groups);
  const double weights = real(layer.weight->constant()->size());
  Work work{.calls = 1,
            .products = rows * depth * width,
            .outputs = rows * width,
            .streamed = weights * streamed_share(arithmetic)};
  if (rows > 1) {
    work.padding = rows * depth * (real(round_up(layer.output_channels, kWideBlock)) - width);
    work.inputs = inputs;
    work.weights = weights;
    work.spilled = spilled(inputs + work.outputs, false);
  } else {
    // The two amounts are alternatives here, since nothing hides the wait for memory.
    work.products *= 1 - streamed_share(arithmetic);
  }
  return {rows > 1 ? kMatrix : kRow, arithmetic, work, seen_.trips(*layer.input)};
}

Bill CostModel::convolution(const Layer& original, bool integer, Rewrite rewrite,
                            std::optional<Kernel> forced) const {
  const Layer layer = rewritten(original, rewrite);
  const Kernel kernel = forced.value_or(convolution_kernel(layer, integer));
  const double growth = real(layer.input_channels) / real(original.input_channels);
  const double inputs = seen_.elements(*layer.input) * growth;
  const double outputs = seen_.elements(*layer.output);
  const double positions = kernel == kConvTranspose ? inputs / real(layer.input_channels)
                                                    : outputs / real(layer.output_channels);
  const auto products_in_blocks = [&](int64_t block) {
    const int64_t depth = layer.input_channels / layer.groups;
    const int64_t width =
        layer.is_depthwise() ? round_up(layer.groups, block)
                             : layer.groups * round_up(layer.output_channels / layer.groups, block);
    return positions * real(layer.taps) * real(width) *
           real(integer || depth < kNarrowBlock ? depth : round_up(depth, block));
  };
  const bool is_by_group =
      kernel == kUnfolded || kernel == kGrouped || (kernel == kOddDepthwise && !integer);
  // With channels last and no groups, a whole row of a window is copied at once.
  const int64_t runs = kernel == kUnfolded && integer
                           ? layer.taps / layer.weight->constant()->dim(-1)
                           : layer.taps * (is_by_group ? layer.groups : 1);
  const double weights = real(layer.weight->constant()->size());
  const double products = products_in_blocks(is_by_group ? 1 : kNarrowBlock);
  const Work work{
      .calls = 1,
      .products = products,
      .padding = products_in_blocks(kWideBlock) - products,
      .ragged = kernel == kGrouped && has_ragged_groups(layer) ? products : 0,
      .edges = layer.taps > 1 ? products / std::sqrt(std::max(positions, 1.0)) : 0,
      .inputs = inputs,
      .outputs = outputs,
      .strided = is_by_group || kernel == kConv1d
                     ? positions * real(layer.taps * layer.input_channels)
                     : 0,
      .windows = positions * real(runs),
      .weights = weights,
      .streamed = layer.groups == 1 ? weights * streamed_share(arithmetic_of(integer)) : 0,
      .spilled = spilled(inputs + outputs, integer)};
  const double trips = seen_.trips(*layer.output);
  Bill bill{{kernel, arithmetic_of(integer), work, trips}};
  if (rewrite != Rewrite::kNone) {
    bill.push_back({kWiden, Arithmetic::kInt8, {.calls = 1}, trips});
    (rewrite == Rewrite::kPadInputChannels ? bill[1].work.outputs : bill[1].work.strided) = inputs;
  }
  return bill;
}

bool CostModel::knows_sizes(const std::vector<Unit>& units) const {
  return std::ranges::all_of(units, [&](const Unit& unit) {
    const bool multiplies = (unit.layer && !unit.is_table()) || unit.role == Role::kRecurrent;
    return !multiplies || !unit.node->input(0) || seen_.knows_size(*unit.node->input(0));
  });
}

Bill CostModel::integer_layer(const Layer& layer, Rewrite rewrite) const {
  if (layer.kind != Layer::Kind::kMatrix) return convolution(layer, true, rewrite);
  if (rewrite != Rewrite::kAsConvolution) return {product(layer, Arithmetic::kInt8)};
  Bill bill = convolution(layer, true, Rewrite::kNone, kPointwise);
  const double moved = bill[0].work.inputs + bill[0].work.outputs;
  // Only with fixed sizes does the runtime see that the Transposes undo its own change of layout.
  const bool is_fixed = constant_dims(*layer.node->output()->type.shape).has_value();
  bill.push_back({kTranspose,
                  arithmetic_of(is_fixed),
                  {.calls = 2, .outputs = is_fixed ? 0 : moved, .strided = moved},
                  bill[0].times});
  return bill;
}

Rewrite CostModel::fastest_form(const Layer& layer) const {
  const Rewrite other = other_form(layer, given_.options);
  if (std::ranges::count(given_.target.rewrites, other) == 0) return Rewrite::kNone;
  // The plain form is what other tools write, so no CPU may lose by the other.
  const Bill plain = integer_layer(layer, Rewrite::kNone);
  const Bill changed = integer_layer(layer, other);
  const auto gains = [&](const Costs& cpu) { return cpu->time(changed) < cpu->time(plain); };
  return !cpus_.empty() && std::ranges::all_of(cpus_, gains) ? other : Rewrite::kNone;
}

/// The inputs of all steps are multiplied at once, and the state step by step.
Bill CostModel::recurrence(Node& node, Arithmetic arithmetic) const {
  std::vector<Layer> layers = layers_of(node);
  if (layers.size() < 2 || !node.input(0)) return {};
  layers[0].input = node.input(0);
  const Tensor& recurrent = *layers[1].weight->constant();
  const double steps =
      seen_.elements(*layers[0].input) / real(layers[0].weight->constant()->dim(2));
  const double weights = real(recurrent.size());
  const Work work{.calls = 1,
                  .products = steps * weights,
                  .outputs = steps * weights / real(recurrent.dim(2)),
                  .windows = steps * real(recurrent.dim(0))};
  return {product(layers[0], arithmetic),
          {kRecurrence, arithmetic, work, seen_.trips(*layers[0].input)}};
}

/// Of a node that holds both products and the Softmax between them.
Bill CostModel::attention(const Node& node) const {
  const Value& output = *node.output();
  const std::optional<double> cached =
      node.output(1) ? seen_.length(*node.output(1), -2) : std::nullopt;
  const double keys = cached.value_or(seen_.length(output, -2).value_or(kTypicalLength));
  const double outputs = seen_.elements(output);
  const double scores = outputs * keys / kTypicalLength;
  const double trips = seen_.trips(output);
  return {{kProduct,
           Arithmetic::kFloat,
           {.calls = 2, .products = 2 * outputs * keys, .outputs = outputs + scores},
           trips},
          {kSoftmax, Arithmetic::kFloat, {.outputs = scores}, trips}};
}

Bill CostModel::other_operator(const Unit& unit, bool integer) const {
  const Node& node = *unit.node;
  const Fusion fusion = integer ? Fusion::kNone : fusions_[node.id()];
  if (fusion == Fusion::kPart || unit.outputs.empty() || transposed_weights(node.output()))
    return {};
  if (node.op_type.ends_with("Attention") && node.output()) return attention(node);
  const auto size_of = [&](const Value* value) {
    return !value              ? 0
           : value->constant() ? real(value->constant()->size())
                               : seen_.elements(*value);
  };
  double outputs = 0;
  for (const Value* output : unit.outputs) outputs += seen_.elements(*output);
  const double inputs = size_of(node.input(0));
  Charge charge{fusion == Fusion::kNormalization ? kNormalize
                : fusion == Fusion::kGelu        ? kGelu
                : unit.role == Role::kWeighted   ? kProduct
                                                 : operator_kernel(unit, integer),
                arithmetic_of(integer),
                {.calls = 1, .outputs = outputs, .spilled = spilled(2 * outputs, integer)},
                seen_.trips(*unit.outputs[0])};
  Work& work = charge.work;
  switch (charge.kernel) {
    case kNode:
      work = {.calls = 1};
      break;
    case kProduct:
      work.products = outputs * (node.input(0) ? seen_.length(*node.input(0), -1) : std::nullopt)
                                    .value_or(kTypicalLength);
      work.inputs = inputs + size_of(node.input(1));
      break;
    case kMaxPool:
    case kAveragePool:
      work.products = outputs * product_of(node.attributes.get_ints("kernel_shape"));
      break;
    case kReduce:
      work = {.calls = 1, .inputs = inputs, .outputs = outputs};
      break;
    case kSoftmax:
    case kNormalize: {
      const auto axis = static_cast<int>(node.attributes.get_int("axis", -1));
      const double length = seen_.length(*unit.outputs[0], axis).value_or(kTypicalLength);
      work.windows = outputs / std::max(length, 1.0);
      if (axis != -1 && seen_.length(*unit.outputs[0], axis + 1).value_or(1) > 1)
        work.strided = outputs;
      break;
    }
    case kTranspose:
      if (scatters_elements(node)) std::swap(work.outputs, work.strided);
      break;
    default:
      const double least = std::min(inputs, size_of(node.input(1)));
      if (unit.role == Role::kCombines && least > 1 && least < outputs / 2) work.strided = outputs;
      if (fusion == Fusion::kEpilogue && work.strided == 0) work = {.fused = outputs};
  }
  return {charge};
}

Bill CostModel::as_float(const Unit& unit) const {
  if (unit.is_table()) return {};
  if (unit.role == Role::kRecurrent) return recurrence(*unit.node, Arithmetic::kFloat);
  if (!unit.layer) return other_operator(unit, false);
  if (is_convolution(unit)) return convolution(*unit.layer, false, Rewrite::kNone);
  return {product(*unit.layer, Arithmetic::kFloat)};
}

Bill CostModel::as_integer(const Unit& unit) const {
  if (unit.is_table()) return {};
  if (unit.role == Role::kRecurrent) return recurrence(*unit.node, Arithmetic::kInt8);
  if (!unit.layer) return other_operator(unit, true);
  return integer_layer(*unit.layer, fastest_form(*unit.layer));
}

Bill CostModel::as_planned(const Unit& unit, const Scheme& scheme) const {
  if (scheme.mode == Mode::kStatic) {
    return unit.layer ? integer_layer(*unit.layer, scheme.rewrite) : as_integer(unit);
  }
  if (scheme.mode == Mode::kDynamic) {
    Bill bill = as_integer(unit);
    bill.push_back(pass(kFindRange, true, *unit.node->input(0)));
    return bill;
  }
  if (scheme.mode != Mode::kBlocks || unit.is_table()) return as_float(unit);
  Charge charge = product(
      *unit.layer, scheme.weight->bits() > 4 ? Arithmetic::kInt8Blocks : Arithmetic::kInt4Blocks);
  charge.work.windows =
      charge.work.outputs * real(unit.layer->input_channels) / scheme.weight->block_size;
  return {charge};
}

/// Without constant weights it packs none, and fuses no batch normalization or clamp into them.
Bill CostModel::with_loose_weights(const Unit& unit) const {
  if (!unit.layer || unit.layer->kind != Layer::Kind::kConv) return as_float(unit);
  const Layer& layer = *unit.layer;
  const Kernel plain = layer.is_depthwise() ? kOddDepthwise : layer.groups > 1 ? kGrouped : kConv1d;
  Bill bill = convolution(layer, false, Rewrite::kNone, plain);
  bill.resize(1 + 2 * unit.fused.size(), pass(kAdd, false, *layer.output));
  return bill;
}

/// Each reader gets a DequantizeLinear of its own, which hides from the runtime that a GELU's or a
/// SiLU's nodes belong together. And a Resize is handed the integers' layout.
Charge CostModel::surcharge_after_integers(const Unit& reader, const Value& value) const {
  const Node& node = *reader.node;
  const double trips = seen_.trips(value);
  if (node.is("Resize") && !interpolates(reader) && !reader.outputs.empty()) {
    return {kResize, Arithmetic::kFloat, {.windows = seen_.elements(*reader.outputs[0])}, trips};
  }
  const bool is_part = fusions_[node.id()] == Fusion::kPart;
  if (value.only_user() || !(is_part || node.is("Sigmoid"))) return {};
  return {
      is_part ? kGelu : kFunction, Arithmetic::kFloat, {.strided = seen_.elements(value)}, trips};
}

Charge CostModel::unblocked_surcharge(const Unit& unit) const {
  const Bill bill = is_pool(unit) || unit.node->is("Resize") ? other_operator(unit, false) : Bill();
  if (bill.empty()) return {};
  const Work& work = bill[0].work;
  return {bill[0].kernel,
          Arithmetic::kFloat,
          {.strided = std::max({work.products, work.inputs, work.outputs})},
          bill[0].times};
}

Bill CostModel::overhead() const {
  Charge nodes{kNode};
  given_.model.graph().for_each_node([&](const Node& node) {
    if (node.output() && !computes_floats(node)) nodes.work.calls += seen_.trips(*node.output());
  });
  return {nodes, {kRun, Arithmetic::kFloat, {.calls = 1, .streamed = seen_.is_cold() ? 1.0 : 0.0}}};
}

Layout CostModel::layout(const Unit& unit) {
  if (is_convolution(unit)) return Layout::kConvolution;
  const Node& node = *unit.node;
  const bool follows = unit.role == Role::kCombines || unit.role == Role::kActivates ||
                       unit.role == Role::kClamps || unit.role == Role::kAverages ||
                       unit.role == Role::kJoins || node.is("MaxPool") || node.is("Resize");
  return follows ? Layout::kAny : Layout::kPlain;
}

bool CostModel::interpolates(const Unit& unit) {
  return unit.node->is("Resize") && operator_kernel(unit, false) == kInterpolate;
}

bool CostModel::is_blocked(const Unit& unit) {
  if (unit.layer) {
    return is_convolution(unit) && convolution_kernel(*unit.layer, false) <= kDepthwise;
  }
  if (!is_pool(unit) && unit.role != Role::kJoins) return true;
  const auto& shape = unit.outputs[0]->type.shape;
  return !shape || (shape->size() == 4 && (*shape)[1].constant().value_or(0) % kNarrowBlock == 0);
}

}  // namespace onnxquant
