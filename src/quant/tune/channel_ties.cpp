#include "channel_ties.h"

#include <algorithm>
#include <set>

#include "channel_scaling.h"
#include "disjoint_sets.h"
#include "onnxquant/exec/executor.h"
#include "onnxquant/ops/operator.h"
#include "onnxquant/pattern/queries.h"
#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

/// The set of the channels that must stay as they are.
constexpr int kPinned = 0;
constexpr int64_t kLargestShuffle = int64_t{1} << 21;

int rank_of(const Value& value) {
  return value.type.shape ? static_cast<int>(value.type.shape->size()) : -1;
}

std::optional<int64_t> channel_count(const Value& value) {
  return rank_of(value) >= 2 ? (*value.type.shape)[1].constant() : std::nullopt;
}

/// Whether every axis after the channels has size 1.
bool is_flat(const Value& value) {
  if (rank_of(value) < 2) return false;
  const Dims& dims = *value.type.shape;
  return std::all_of(dims.begin() + 2, dims.end(), [](const Dim& dim) { return dim == 1; });
}

/// Whether the input is omitted, or a constant without elements or with only zeros.
bool is_zero(const Node& node, size_t input) {
  const Tensor* constant = node.constant_input(input);
  if (!constant) return !node.input(input);
  return std::ranges::all_of(constant->to_floats(), [](float value) { return value == 0; });
}

bool pads_only_space(const Node& node) {
  const Tensor* pads = node.constant_input(1);
  if (!pads || node.input(3) || pads->size() < 4) return false;
  const std::vector<int64_t> amounts = pads->to_ints();
  return amounts[1] == 0 && amounts[amounts.size() / 2 + 1] == 0 && is_zero(node, 2);
}

/// Whether f(a x) = a f(x) for each channel of input 0 by itself. A Clip from 0 comes close enough:
/// no factor takes a channel beyond the largest value of its tensor.
bool passes_factors(const Node& node) {
  const Value& input = *node.input(0);
  const Value& output = *node.output();
  if (!channel_count(input) || channel_count(input) != channel_count(output)) return false;
  if (node.is("Clip")) {
    const auto bounds = clamp_bounds(node);
    return bounds && bounds->low == 0;
  }
  if (node.is("Pad")) return pads_only_space(node);
  if (node.is("Resize")) {
    return node.attributes.get_string("coordinate_transformation_mode", "") != "tf_crop_and_resize";
  }
  if (node.is("Flatten") || node.is("Reshape") || node.is("Squeeze")) {
    return is_flat(input) && is_flat(output);
  }
  return is_one_of(node, {"Relu", "LeakyRelu", "PRelu", "MaxPool", "AveragePool",
                          "GlobalAveragePool", "GlobalMaxPool"});
}

/// Whether each output element is an element of input 0, chosen by position and never by value.
bool only_copies(const Node& node) {
  return is_one_of(node,
                   {"DepthToSpace", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice",
                    "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"});
}

/// Follows labelled channels forward through the graph.
class TieFinder {
 public:
  TieFinder(const Model& model, const TieRules& rules) : model_(model), rules_(rules) {}

  ChannelTies run() {
    model_.graph().for_each_node([&](Node& node) { visit(node); });
    for (const auto& [id, labels] : labels_) {
      const Value& value = model_.value(id);
      const auto understood = [&](const Use& use) {
        return role_of(*use.node) == Role::kReadsShape ||
               followed_.contains({use.node->id(), use.index});
      };
      const bool is_free = is_exit(value) || std::ranges::all_of(value.uses(), understood);
      if (!is_free || !rules_.may_scale(value)) pin(labels);
    }
    return collect();
  }

 private:
  struct Labels {
    /// Of each channel; or, where axis 1 no longer tells them apart, of each element.
    std::vector<int> of;
    bool by_element = false;
  };

  /// A Mul can divide the factors out only while they run along axis 1.
  bool is_exit(const Value& value) const {
    const Labels& labels = labels_.at(value.id());
    return !labels.by_element && channel_count(value) == std::ssize(labels.of) &&
           rules_.may_exit(value);
  }

  /// What the uses of a value see.
  const Labels* labels_of(const Value* value) const {
    const auto found = value ? labels_.find(value->id()) : labels_.end();
    return found == labels_.end() || is_exit(*value) ? nullptr : &found->second;
  }

  const std::vector<int>* channels_of(const Value* value) const {
    const Labels* labels = labels_of(value);
    return labels && !labels->by_element ? &labels->of : nullptr;
  }

  void pin(const Labels& labels) {
    for (const int label : labels.of) sets_.unite(label, kPinned);
  }

  void pass_on(const Node& node, int input) {
    labels_[node.output()->id()] = *labels_of(node.input(input));
    followed_.insert({node.id(), input});
  }

  void visit(Node& node) {
    if (const std::optional<Layer> layer = as_layer(node)) return visit_layer(*layer);
    if (!node.output() || !node.input(0) || !find_operator(node)) return;
    if (node.is("Add") || node.is("Sub")) return visit_sum(node);
    if (node.is("Mul")) return visit_product(node);
    if (node.is("Concat")) return visit_concat(node);
    if (channels_of(node.input(0)) && passes_factors(node)) return pass_on(node, 0);
    if (labels_of(node.input(0)) && only_copies(node)) visit_shuffle(node);
  }

  void visit_layer(const Layer& layer) {
    if (!rules_.may_change(layer)) return;
    const bool is_conv = layer.kind == Layer::Kind::kConv;
    const bool reads_rows =
        layer.kind == Layer::Kind::kMatrix && layer.input_axis == -1 && rank_of(*layer.input) == 2;
    const std::vector<int>* channels = channels_of(layer.input);
    if ((is_conv || reads_rows) && channels && channels->size() == layer.input_channels) {
      followed_.insert({layer.node->id(), 0});
    }
    if (is_conv && (layer.bias || !layer.node->input(2)) &&
        channel_count(*layer.output) == layer.output_channels) {
      std::vector<int>& made = labels_[layer.output->id()].of;
      for (int64_t i = 0; i < layer.output_channels; ++i) made.push_back(sets_.add());
    }
  }

  void visit_sum(const Node& node) {
    const std::vector<int>* a = channels_of(node.input(0));
    const std::vector<int>* b = channels_of(node.input(1));
    if (!a || !b || a->size() != b->size()) return;
    if (rank_of(*node.input(0)) != rank_of(*node.input(1))) return;
    for (size_t i = 0; i < a->size(); ++i) sets_.unite((*a)[i], (*b)[i]);
    followed_.insert({node.id(), 1});
    pass_on(node, 0);
  }

  void visit_product(const Node& node) {
    for (const int input : {0, 1}) {
      const Value* factor = node.input(input);
      if (channels_of(factor) && rank_of(*factor) == rank_of(*node.output()) &&
          channel_count(*factor) == channel_count(*node.output())) {
        return pass_on(node, input);
      }
    }
  }

  void visit_concat(const Node& node) {
    const int64_t axis = node.attributes.get_int("axis", 0);
    if (axis != 1 && axis != 1 - rank_of(*node.output())) return;
    if (std::ranges::none_of(node.inputs(), [&](Value* input) { return channels_of(input); }))
      return;
    Labels joined;
    for (const Value* input : node.inputs()) {
      const std::optional<int64_t> count = input ? channel_count(*input) : std::nullopt;
      if (!count || *count > kLargestShuffle) return;
      const std::vector<int>* channels = channels_of(input);
      for (int64_t i = 0; i < *count; ++i) joined.of.push_back(channels ? (*channels)[i] : kPinned);
    }
    for (int i = 0; i < std::ssize(node.inputs()); ++i) {
      if (channels_of(node.input(i))) followed_.insert({node.id(), i});
    }
    labels_[node.output()->id()] = std::move(joined);
  }

  /// Where sizes are fixed, running the node on the labels themselves shows where they go.
  void visit_shuffle(const Node& node) {
    const Value& data = *node.input(0);
    const std::optional<Shape> shape =
        data.type.shape ? constant_dims(*data.type.shape) : std::nullopt;
    if (!shape || element_count(*shape) == 0 || element_count(*shape) > kLargestShuffle) return;
    std::vector<Datum> inputs{spread(*labels_of(&data), *shape)};
    for (size_t i = 1; i < node.inputs().size(); ++i) {
      if (node.input(i) && !node.constant_input(i)) return;
      inputs.push_back(node.input(i) ? Datum(*node.constant_input(i)) : Datum());
    }
    std::vector<Datum> results;
    try {
      results = run_node(node, std::move(inputs));
    } catch (const Error&) {
      return;
    }
    if (!std::ranges::all_of(results, &Datum::is_tensor)) return;
    for (size_t i = 0; i < results.size(); ++i) {
      if (node.output(i)) labels_[node.output(i)->id()] = condense(results[i].tensor());
    }
    followed_.insert({node.id(), 0});
  }

  static Tensor spread(const Labels& labels, const Shape& shape) {
    if (labels.by_element) return Tensor::of(shape, labels.of);
    const int64_t plane = element_count(std::span(shape).subspan(2));
    std::vector<int> elements(element_count(shape));
    for (size_t i = 0; i < elements.size(); ++i) elements[i] = labels.of[i / plane % shape[1]];
    return Tensor::of(shape, elements);
  }

  static Labels condense(const Tensor& tensor) {
    const std::span<const int> elements = tensor.values<int>();
    if (tensor.rank() >= 2 && tensor.size() > 0) {
      const int64_t plane = tensor.size() / (tensor.dim(0) * tensor.dim(1));
      Labels channels;
      for (int64_t i = 0; i < tensor.dim(1); ++i) channels.of.push_back(elements[i * plane]);
      if (identical(spread(channels, tensor.shape()), tensor)) return channels;
    }
    return {{elements.begin(), elements.end()}, true};
  }

  ChannelTies collect() {
    ChannelTies ties;
    std::map<int, int> index_of{{kPinned, kUnscaled}};
    for (const auto& [id, labels] : labels_) {
      const auto is_pinned = [&](int label) { return sets_.find(label) == kPinned; };
      if (std::ranges::all_of(labels.of, is_pinned)) continue;
      std::vector<int>& factors = ties.factors[id];
      if (labels.by_element) continue;
      if (is_exit(model_.value(id))) ties.exits.insert(id);
      for (const int label : labels.of) {
        const auto [entry, is_new] = index_of.try_emplace(sets_.find(label), ties.factor_count);
        ties.factor_count += is_new ? 1 : 0;
        factors.push_back(entry->second);
      }
    }
    return ties;
  }

  const Model& model_;
  const TieRules& rules_;
  DisjointSets sets_{kPinned + 1};
  std::map<ValueId, Labels> labels_;
  /// The uses, by node and input, that pass factors on or divide them out.
  std::set<std::pair<NodeId, int>> followed_;
};

}  // namespace

ChannelTies find_channel_ties(const Model& model, const TieRules& rules) {
  return TieFinder(model, rules).run();
}

}  // namespace onnxquant
