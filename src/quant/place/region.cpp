// Placement as a minimum s-t cut. Each unit is a yes-or-no choice with a cost in time and harm, and
// a border between two answers costs a conversion. Such a sum has an exact minimum, which choosing
// layer by layer misses.
#include "region.h"

#include <algorithm>

#include "cost_model.h"
#include "min_cut.h"
#include "onnxquant/pattern/queries.h"

namespace onnxquant {
namespace {

using Choice = MinCut::Choice;
constexpr Choice kNo = MinCut::kNo;
constexpr Choice kYes = MinCut::kYes;

/// A graph that runs in less than this is quantized whole: its time is mostly overhead, which the
/// cost model does not know, and nobody waits for it.
constexpr double kTinyNanoseconds = 400e3;
/// A smaller gain than this share may be the cost model's error, and is not taken.
constexpr double kDoubt = 0.05;
/// A choice that may lose on one CPU is kept only if it gains this much on another.
constexpr double kClearGain = 1.5;

/// One term of the time that a model takes.
struct Term {
  Choice yes;
  Choice no;
  double nanoseconds;
};

/// The time of a model as a function of which units are integer.
class Timing {
 public:
  /// `fixed` has an answer for each unit, or none where that is to be chosen.
  Timing(const std::vector<Unit>& units, const PlacementContext& given, const CostModel& costs,
         const std::vector<std::optional<bool>>& fixed)
      : given_(given), costs_(costs), states_(given.model.node_id_limit()) {
    for (size_t i = 0; i < units.size(); ++i) add_unit(units[i], fixed[i]);
    for (const Value* input : given.model.graph().inputs()) add_borders(*input, {});
    given.model.graph().for_each_node([&](const Node& node) {
      for (const Node::Subgraph& subgraph : node.subgraphs()) {
        for (const Value* input : subgraph.graph->inputs()) add_borders(*input, {});
      }
      if (node.subgraphs().empty()) return;
      for (const Value* output : node.outputs()) {
        if (output) add_borders(*output, {});
      }
    });
    for (const Unit& unit : units) {
      for (const Value* output : unit.outputs) add_borders(*output, states_[unit.node->id()]);
    }
  }

  /// Harms are shares of `float_time`.
  void add_harms(double float_time) {
    for (const auto& [node, harm] : given_.sensitivity.weight_harm) {
      cut_.pay_if(states_[node].integer, kNo, harm * float_time);
    }
    for (const auto& [value, harm] : given_.sensitivity.tensor_harm) {
      const auto pair = has_pair_.find(value);
      if (pair != has_pair_.end()) cut_.pay_if(pair->second, kNo, harm * float_time);
    }
  }

  void solve() { chosen_ = cut_.solve(); }
  bool is_integer(const Unit& unit) const { return chosen_[states_[unit.node->id()].integer]; }
  double total() const {
    double sum = 0;
    for (const Term& term : terms_)
      sum += chosen_[term.yes] && !chosen_[term.no] ? term.nanoseconds : 0;
    return sum;
  }

 private:
  /// The defaults are those of a graph's inputs and outputs.
  struct State {
    const Unit* unit = nullptr;
    Choice integer = kNo;
    Choice channels_last = kNo;
    Choice unblocked = kYes;
  };

  void pay_if(Choice yes, Choice no, double nanoseconds) {
    cut_.pay_if(yes, no, nanoseconds);
    terms_.push_back({yes, no, nanoseconds});
  }

  void add_unit(const Unit& unit, std::optional<bool> fixed) {
    State& state = states_[unit.node->id()];
    state.unit = &unit;
    state.integer = fixed ? (*fixed ? kYes : kNo) : cut_.add_choice();
    pay_if(kYes, state.integer, costs_.float_time(unit));
    if (fixed != false) {
      const double time = costs_.integer_time(unit);
      pay_if(state.integer, kNo, time);
      cut_.pay_if(state.integer, kNo, time * kDoubt);
    }
    const Layout layout = CostModel::layout(unit);
    if (layout == Layout::kConvolution) {
      state.channels_last = state.integer;
      state.unblocked = CostModel::is_blocked(unit) ? state.integer : kYes;
    } else if (layout == Layout::kAny) {
      add_free_layout(state, fixed == true);
    }
    for (const Node* fused : unit.fused)
      states_[fused->id()] = {.channels_last = state.channels_last};
  }

  /// The runtime hands a layout on from a convolution to the nodes after it, never backwards.
  void add_free_layout(State& state, bool is_forced) {
    const Unit& unit = *state.unit;
    state.channels_last = cut_.add_choice();
    state.unblocked = CostModel::is_blocked(unit) ? cut_.add_choice() : kYes;
    cut_.imply(state.integer, state.unblocked);
    pay_if(state.unblocked, state.integer, costs_.unblocked_surcharge(unit));
    const Value* greatest = nullptr;
    for (const int index : unit.data_inputs) {
      const Value* input = unit.node->input(index);
      if (!greatest || (input && given_.seen.elements(*input) > given_.seen.elements(*greatest))) {
        greatest = input;
      }
    }
    const Node* writer = greatest ? greatest->producer() : nullptr;
    cut_.imply(state.channels_last, writer ? states_[writer->id()].channels_last : kNo);
    // With channels first, an integer MaxPool is a hundred times slower.
    if (unit.node->is("MaxPool") && !is_forced) cut_.imply(state.integer, state.channels_last);
  }

  /// The conversions and changes of layout between a value's writer and its readers.
  void add_borders(const Value& value, const State& writer) {
    if (!may_be_float(&value)) return;
    const Choice is_written = writer.unit && writer.unit->writes_integers() ? writer.integer : kNo;
    std::vector<Choice> is_read;
    std::vector<Choice> channels_last{writer.channels_last};
    std::vector<Choice> unblocked{writer.unblocked};
    for (const Use& use : value.uses()) {
      if (role_of(*use.node) == Role::kReadsShape) continue;
      const State& reader = states_[use.node->id()];
      const bool is_data =
          reader.unit && std::ranges::binary_search(reader.unit->data_inputs, use.index);
      is_read.push_back(is_data ? reader.integer : kNo);
      pay_if(is_written, is_read.back(), costs_.pass_time(Kernel::kConvert, false, value));
      channels_last.push_back(reader.channels_last);
      // A float convolution on a few channels reads the plain layout.
      const bool reads_plain =
          is_data && reader.unit->layer && reader.unit->layer->input_channels < 8;
      unblocked.push_back(reads_plain ? kYes : reader.unblocked);
    }
    pay_if(cut_.any_of(is_read), is_written, costs_.pass_time(Kernel::kConvert, true, value));
    pay_if(cut_.any_of(channels_last), cut_.all_of(channels_last),
           costs_.pass_time(Kernel::kReorder, true, value));
    pay_if(cut_.any_of(unblocked), cut_.all_of(unblocked),
           costs_.pass_time(Kernel::kReorder, false, value));
    is_read.push_back(is_written);
    if (given_.sensitivity.tensor_harm.contains(value.id()))
      has_pair_[value.id()] = cut_.any_of(is_read);
  }

  const PlacementContext& given_;
  const CostModel& costs_;
  MinCut cut_;
  std::vector<State> states_;
  std::vector<Term> terms_;
  std::map<ValueId, Choice> has_pair_;
  std::vector<bool> chosen_;
};

class Chooser {
 public:
  Chooser(const std::vector<Unit>& units, const PlacementContext& given)
      : units_(units), given_(given) {}

  double time_of(const std::vector<bool>& is_integer, std::span<const CostTable> cpus) const {
    const CostModel costs(cpus, given_);
    Timing timing(units_, given_, costs, {is_integer.begin(), is_integer.end()});
    timing.solve();
    return timing.total();
  }

  double float_time(std::span<const CostTable> cpus) const {
    return time_of(std::vector<bool>(units_.size()), cpus);
  }

  /// Harms count for nothing if `float_time` is 0.
  std::vector<bool> choose(std::span<const CostTable> cpus, bool every_layer,
                           double float_time) const {
    std::vector<std::optional<bool>> fixed(units_.size());
    for (size_t i = 0; i < units_.size(); ++i) {
      const Unit& unit = units_[i];
      if (unit.obstacle || unit.is_table()) {
        fixed[i] = false;
      } else if (unit.is_demanded || (unit.layer && every_layer)) {
        fixed[i] = true;
      }
    }
    const CostModel costs(cpus, given_);
    Timing timing(units_, given_, costs, fixed);
    timing.add_harms(float_time);
    timing.solve();
    std::vector<bool> is_integer;
    is_integer.reserve(units_.size());
    for (const Unit& unit : units_) is_integer.push_back(timing.is_integer(unit));
    return is_integer;
  }

  /// On each of the target's CPUs.
  std::vector<double> speedups(const std::vector<bool>& is_integer) const {
    std::vector<double> ratios;
    for (const CostTable& table : given_.target.costs) {
      const std::span cpu(&table, 1);
      ratios.push_back(float_time(cpu) / std::max(time_of(is_integer, cpu), 1.0));
    }
    return ratios;
  }

 private:
  const std::vector<Unit>& units_;
  const PlacementContext& given_;
};

}  // namespace

Region choose_region(const std::vector<Unit>& units, const PlacementContext& given) {
  const Chooser chooser(units, given);
  std::span<const CostTable> cpus = given.target.costs;
  const double float_time = chooser.float_time(cpus);
  const bool every_layer =
      float_time < kTinyNanoseconds || given.options.prefer == Preference::kSize;
  Region region{.is_integer = chooser.choose(cpus, every_layer, float_time)};
  if (float_time > 0) {
    std::vector<double> speedups = chooser.speedups(region.is_integer);
    const auto [worst, best] = std::ranges::minmax_element(speedups);
    if (*worst < 1 + kDoubt && *best < kClearGain && !every_layer) {
      cpus = cpus.subspan(worst - speedups.begin(), 1);
      region.is_integer = chooser.choose(cpus, false, chooser.float_time(cpus));
      speedups = chooser.speedups(region.is_integer);
    }
    region.predicted_speedup = std::ranges::min(speedups);
  }
  const Sensitivity& sensitivity = given.sensitivity;
  const bool is_harmless = sensitivity.tensor_harm.empty() && sensitivity.weight_harm.empty();
  region.would_gain = is_harmless ? region.is_integer : chooser.choose(cpus, every_layer, 0);
  return region;
}

}  // namespace onnxquant
