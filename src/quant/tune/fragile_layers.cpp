// Without samples nothing can be measured, but two kinds of damage can be foreseen. Rounding errs
// by a share of a tensor's largest value, which ruins the small values that a logarithm spreads
// out, and the inputs that a layer's weights show to be of very different sizes.
#include "fragile_layers.h"

#include <algorithm>
#include <cmath>

#include "numbers/weight_walk.h"
#include "onnxquant/ops/operator.h"
#include "onnxquant/pattern/queries.h"

namespace onnxquant {
namespace {

/// A ratio of sizes that leaves the smaller about two bits.
constexpr float kUneven = 48;

/// Whether small inputs stay small through the node, relative to the large ones.
bool keeps_small_values(const Node& node) {
  if (node.is("Add")) {
    // log(1 + x) spreads nothing.
    return std::ranges::none_of(node.inputs(), [](const Value* input) {
      const Tensor* shift = input ? input->constant() : nullptr;
      return shift && shift->size() == 1 && is_floating(shift->type()) && shift->to_double() >= 1;
    });
  }
  const Role role = role_of(node);
  return role == Role::kWeighted || role == Role::kMovesValues || role == Role::kJoins ||
         role == Role::kAverages || role == Role::kClamps ||
         is_one_of(node, {"Mul", "Div", "Pow", "Sqrt", "Abs", "Max", "Sum", "Cast", "ReduceSum",
                          "ReduceMean", "ReduceL2", "ReduceSumSquare"});
}

/// By node id. A rectifier before a layer ends the search: it is a network from there on, and no
/// filter bank.
std::vector<bool> find_nodes_before_logarithms(const Model& model) {
  std::vector<bool> is_found(model.node_id_limit());
  std::vector<const Node*> pending;
  model.graph().for_each_node([&](const Node& node) {
    if (node.is("Log") || node.is("ReduceLogSum")) pending.push_back(&node);
  });
  while (!pending.empty()) {
    const Node& reader = *pending.back();
    pending.pop_back();
    for (const Value* input : reader.inputs()) {
      const Node* node = may_be_float(input) ? input->producer() : nullptr;
      if (!node || is_found[node->id()] || !keeps_small_values(*node)) continue;
      if (role_of(*node) == Role::kClamps && role_of(reader) == Role::kWeighted) continue;
      is_found[node->id()] = true;
      pending.push_back(node);
    }
  }
  return is_found;
}

/// For each input, ascending, its weights' mean size beside the largest weight of their outputs.
std::vector<float> input_sizes(const Layer& layer) {
  constexpr size_t kMostTiles = 4;
  const WeightWalk walk(layer);
  const Tensor weights = layer.float_weights();
  std::vector<Tile> tiles = walk.tiles();
  tiles.resize(std::min(tiles.size(), kMostTiles));
  std::vector<float> sizes(walk.inputs);
  std::vector<Lanes> steps;
  for (const Tile& tile : tiles) {
    walk.gather(weights.data<float>(), tile, {}, steps);
    for (int64_t lane = 0; lane < tile.width; ++lane) {
      float peak = 0;
      for (const Lanes& step : steps) peak = std::max(peak, std::abs(step[lane]));
      for (size_t i = 0; peak > 0 && i < steps.size(); ++i) {
        sizes[i % walk.inputs] += std::abs(steps[i][lane]) / peak;
      }
    }
  }
  std::erase(sizes, 0.0F);
  std::ranges::sort(sizes);
  return sizes;
}

/// Inside a network, an input with tiny weights is most often dead. Among raw features it is one
/// in large units, and a single one spoils the range of all.
bool has_uneven_inputs(const Layer& layer, bool reads_raw_features) {
  if (layer.groups > 1 && layer.kind != Layer::Kind::kRecurrent) return false;
  if (layer.kind == Layer::Kind::kTable ||
      (layer.kind != Layer::Kind::kMatrix && !reads_raw_features))
    return false;
  const std::vector<float> sizes = input_sizes(layer);
  return !sizes.empty() &&
         sizes.back() > kUneven * sizes[reads_raw_features ? 0 : sizes.size() / 2];
}

}  // namespace

Harms foresee_harms(const Model& model) {
  const std::vector<bool> precedes_logarithm = find_nodes_before_logarithms(model);
  Harms harms;
  model.graph().for_each_node([&](Node& node) {
    if (precedes_logarithm[node.id()] && as_layer(node)) harms.weights[node.id()] = HUGE_VAL;
  });
  return harms;
}

Harms guess_harms(const Model& model) {
  std::vector<bool> follows_layer(model.node_id_limit());
  Harms harms = foresee_harms(model);
  model.graph().for_each_node([&](Node& node) {
    const bool is_inner = std::ranges::any_of(node.inputs(), [&](const Value* input) {
      return input && input->producer() && follows_layer[input->producer()->id()];
    });
    const std::vector<Layer> layers = layers_of(node);
    follows_layer[node.id()] = is_inner || !layers.empty();
    if (!layers.empty() && has_uneven_inputs(layers[0], !is_inner)) {
      harms.weights[node.id()] = HUGE_VAL;
    }
  });
  return harms;
}

}  // namespace onnxquant
