#include "pairs.h"

#include <algorithm>

#include "graph_queries.h"

namespace onnxquant {
namespace {

/// Below this, x * sigmoid(x) is within 0.0005 of 0.
constexpr float kSwishFloor = -10;

/// The input below which a gate is shut, if the value is read only by the gate and its product.
std::optional<float> floor_of(const Value& value) {
  const auto is_gate = [](const Use& use) {
    return use.node->is("HardSigmoid") || use.node->is("Sigmoid");
  };
  const auto gate_use = std::ranges::find_if(value.uses(), is_gate);
  if (gate_use == value.uses().end()) return {};
  const Node& gate = *gate_use->node;
  const auto is_product = [&](const Use& use) {
    return use.node->is("Mul") && use.node->input(1 - use.index) == gate.output();
  };
  const auto products = std::ranges::count_if(value.uses(), is_product);
  if (std::ssize(value.uses()) != 1 + products) return {};
  if (gate.is("Sigmoid")) return products > 0 ? std::optional(kSwishFloor) : std::nullopt;
  const float alpha = gate.attributes.get_float("alpha", 0.2F);
  const float beta = gate.attributes.get_float("beta", 0.5F);
  return alpha > 0 && beta > 0 ? std::optional(-beta / alpha) : std::nullopt;
}

class PairPlacer {
 public:
  PairPlacer(Plan& plan, const std::vector<Unit>& units, const std::vector<bool>& is_integer,
             const Circumstances& given)
      : plan_(plan),
        given_(given),
        integer_unit_(given.model.node_id_limit()),
        pair_of_(given.model.value_id_limit(), -1),
        grid_of_(given.model.value_id_limit(), -1) {
    for (size_t i = 0; i < units.size(); ++i) {
      if (is_integer[i]) integer_unit_[units[i].node->id()] = &units[i];
    }
  }

  void connect(const Unit& unit) {
    for (const int index : unit.data_inputs) read(*unit.node, index);
    if (unit.node->is("ConvTranspose")) require_zero_point_0(*unit.node->input(0));
    if (!unit.writes_integers) return;
    for (const Value* output : unit.outputs) {
      const Node* user = output->only_user();
      const bool moves = unit.role == Role::kMovesValues || unit.node->is("Resize");
      if (moves) {
        grid_of_[output->id()] = grid_of_[unit.node->input(0)->id()];
      } else if (user && user->is("QuantizeLinear") && !unit.node->is("HardSigmoid")) {
        continue;
      } else if (can_join(unit, *output)) {
        grid_of_[output->id()] = grid_for(*user->output());
      }
      Pair& pair = pair_for(*output);
      pair.at_source = true;
      limit(plan_.grids[pair.grid], unit.limits);
    }
  }

  /// An Add of a convolution's result and another tensor fuses if that other one has a pair.
  bool fuse_residual_add(const Unit& unit) {
    const Node& add = *unit.node;
    if (!add.is("Add") || add.inputs().size() != 2 ||
        unit.obstacle != FloatReason::kNoIntegerForm) {
      return false;
    }
    for (const int index : {0, 1}) {
      const Value* sum = add.input(index);
      const Value* skip = add.input(1 - index);
      if (!is_made_by(sum, "Conv") || !integer_unit_[sum->producer()->id()] || !sum->only_user()) {
        continue;
      }
      const bool fits = skip && !given_.seen.obstacle(*skip) && !given_scale(*skip) &&
                        given_.seen.elements(*skip) == given_.seen.elements(*sum);
      if (fits) read(add, 1 - index);
      return fits;
    }
    return false;
  }

  std::vector<int> finish() {
    for (Pair& pair : plan_.pairs) {
      pair.can_smooth = !pair.at_source && std::ranges::all_of(pair.readers, [&](Reader reader) {
        const Unit* unit = integer_unit_[reader.node];
        return unit && unit->layer && unit->layer->kind == Layer::Kind::kMatrix &&
               unit->layer->input_axis == -1;
      });
    }
    return std::move(pair_of_);
  }

 private:
  /// What only an integer Concat reads is rounded once, to the grid of the whole, and then copied.
  bool can_join(const Unit& unit, const Value& output) const {
    const Node* user = only_local_user(output);
    if (!user || !user->is("Concat") || !integer_unit_[user->id()]) return false;
    if (!unit.limits) return true;
    const Range whole = given_.seen.record(*user->output())->range();
    return whole.min >= unit.limits->min && whole.max <= unit.limits->max;
  }

  /// No runtime's integer ConvTranspose takes another.
  void require_zero_point_0(const Value& value) {
    if (given_scale(value)) return;
    Grid& grid = plan_.grids[grid_for(value)];
    if (grid.type == DataType::kUint8 && given_.seen.record(value)->min >= 0) return;
    grid.type = DataType::kInt8;
    grid.symmetric = true;
  }

  static void limit(Grid& grid, std::optional<Range> limits) {
    if (!limits) return;
    const Range old = grid.limits.value_or(*limits);
    grid.limits = Range{std::max(old.min, limits->min), std::min(old.max, limits->max)};
  }

  int grid_for(const Value& value) {
    int& index = grid_of_[value.id()];
    if (index >= 0) return index;
    index = static_cast<int>(plan_.grids.size());
    const DataType type = given_.options.activations.value_or(given_.target.activation_types[0]);
    // What a MaxPool drops needs no room in the range.
    const Node* pool = only_local_user(value);
    const bool is_pooled = pool && pool->is("MaxPool") && integer_unit_[pool->id()];
    const Value& source = is_pooled ? *pool->output() : value;
    plan_.grids.push_back({.source = given_.seen.recorded_as(source).id(),
                           .type = type,
                           .symmetric = given_.target.symmetric,
                           .floor = floor_of(value)});
    return index;
  }

  Pair& pair_for(const Value& value) {
    int& index = pair_of_[value.id()];
    if (index < 0) {
      index = static_cast<int>(plan_.pairs.size());
      plan_.pairs.push_back({.value = value.id(), .grid = grid_for(value)});
    }
    return plan_.pairs[index];
  }

  void read(const Node& node, int index) {
    const Value& value = *node.input(index);
    if (!given_scale(value)) pair_for(value).readers.push_back({node.id(), index});
  }

  Plan& plan_;
  const Circumstances& given_;
  std::vector<const Unit*> integer_unit_;
  std::vector<int> pair_of_;
  std::vector<int> grid_of_;
};

}  // namespace

PlacedPairs place_pairs(Plan& plan, const std::vector<Unit>& units,
                        const std::vector<bool>& is_integer, const Circumstances& circumstances) {
  PairPlacer placer(plan, units, is_integer, circumstances);
  std::vector<bool> is_fused_add(units.size());
  for (size_t i = 0; i < units.size(); ++i) {
    if (is_integer[i]) {
      placer.connect(units[i]);
    } else if (circumstances.target.fuses_residual_add) {
      is_fused_add[i] = placer.fuse_residual_add(units[i]);
    }
  }
  return {placer.finish(), std::move(is_fused_add)};
}

}  // namespace onnxquant
