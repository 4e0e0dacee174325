#include "timing.h"

#include <algorithm>

#include "onnxquant/pattern/queries.h"

namespace onnxquant {
namespace {

constexpr MinCut::Choice kNo = MinCut::kNo;
constexpr MinCut::Choice kYes = MinCut::kYes;

}  // namespace

double spared_harm(const Unit& unit, const PlacementContext& given) {
  return unit.stored ? given.sizes.unpaid_harm(*unit.node, given.harms)
                     : Harms::of(given.harms.weights, unit.node->id());
}

Timing::Timing(const std::vector<Unit>& units, const PlacementContext& given,
               const CostModel& costs, const std::vector<std::optional<bool>>& fixed, double doubt)
    : given_(given), costs_(costs), states_(given.model.node_id_limit()) {
  for (size_t i = 0; i < units.size(); ++i) {
    const Choice integer = add_unit(units[i], fixed[i]);
    if (integer != kYes) pay_if(kYes, integer, costs.as_float(units[i]));
    if (integer != kNo) pay_if(integer, kNo, costs.as_integer(units[i]), 1 + doubt);
  }
  add_all_borders(units);
}

Timing::Timing(const std::vector<Unit>& units, const PlacementContext& given,
               const CostModel& costs, const std::vector<const Scheme*>& schemes)
    : given_(given), costs_(costs), states_(given.model.node_id_limit()) {
  for (size_t i = 0; i < units.size(); ++i) {
    const Unit& unit = units[i];
    // An Add that fuses into a convolution has a scheme only for the sake of its pair.
    const Scheme* scheme = unit.scheme || (schemes[i] && schemes[i]->weight) ? schemes[i] : nullptr;
    add_unit(unit, scheme && scheme->mode == Mode::kStatic);
    pay_if(kYes, kNo, scheme ? costs.as_planned(unit, *scheme) : costs.as_float(unit));
  }
  add_all_borders(units);
}

void Timing::add_harms(double nanoseconds) {
  for (const auto& [node, harm] : given_.harms.weights) {
    const Unit* unit = states_[node].unit;
    if (unit) cut_.pay_if(states_[node].integer, kNo, spared_harm(*unit, given_) * nanoseconds);
  }
  for (const auto& [value, when] : rounds_) {
    cut_.pay_if(when.first, when.second, given_.harms.tensors.at(value) * nanoseconds);
  }
}

void Timing::pay_unless_integer(const Unit& unit, double nanoseconds) {
  cut_.pay_if(kYes, states_[unit.node->id()].integer, nanoseconds);
}

Bill Timing::bill() const {
  Bill bill = costs_.overhead();
  for (const Term& term : terms_) {
    if (chosen_[term.yes] && !chosen_[term.no]) bill.push_back(term.charge);
  }
  return bill;
}

void Timing::pay_if(Choice yes, Choice no, const Charge& charge, double factor) {
  if (yes == kNo || no == kYes) return;
  cut_.pay_if(yes, no, costs_.time(charge) * factor);
  terms_.push_back({yes, no, charge});
}

void Timing::pay_if(Choice yes, Choice no, const Bill& bill, double factor) {
  for (const Charge& charge : bill) pay_if(yes, no, charge, factor);
}

MinCut::Choice Timing::add_unit(const Unit& unit, std::optional<bool> fixed) {
  State& state = states_[unit.node->id()];
  state.unit = &unit;
  state.integer = fixed ? (*fixed ? kYes : kNo) : cut_.add_choice();
  if (unit.partner) {
    cut_.imply(state.integer, states_[unit.partner->id()].integer);
    cut_.imply(states_[unit.partner->id()].integer, state.integer);
  }
  const Layout layout = CostModel::layout(unit);
  if (layout == Layout::kConvolution) {
    state.channels_last = state.integer;
    state.unblocked = CostModel::is_blocked(unit) ? state.integer : kYes;
  } else if (layout == Layout::kAny) {
    add_free_layout(state, fixed == true);
  }
  for (const Node* fused : unit.fused)
    states_[fused->id()] = {.channels_last = state.channels_last, .unblocked = state.unblocked};
  return state.integer;
}

/// The runtime hands a layout on from a convolution to the nodes after it, never backwards.
void Timing::add_free_layout(State& state, bool is_forced) {
  const Unit& unit = *state.unit;
  state.channels_last = cut_.add_choice();
  state.unblocked = CostModel::is_blocked(unit) ? cut_.add_choice() : kYes;
  cut_.imply(state.integer, state.unblocked);
  pay_if(state.unblocked, CostModel::interpolates(unit) ? state.channels_last : state.integer,
         costs_.unblocked_surcharge(unit));
  const Value* greatest = nullptr;
  for (const int index : unit.data_inputs) {
    const Value* input = unit.node->input(index);
    // Only for a pool does it put channels into blocks that are not.
    if (input && input->producer() && !unit.node->op_type.ends_with("Pool")) {
      cut_.imply(states_[input->producer()->id()].unblocked, state.unblocked);
    }
    if (!greatest || (input && given_.seen.elements(*input) > given_.seen.elements(*greatest))) {
      greatest = input;
    }
  }
  const Node* writer = greatest ? greatest->producer() : nullptr;
  cut_.imply(state.channels_last, writer ? states_[writer->id()].channels_last : kNo);
  // With channels first, an integer MaxPool is a hundred times slower.
  if (unit.node->is("MaxPool") && !is_forced) cut_.imply(state.integer, state.channels_last);
}

void Timing::add_all_borders(const std::vector<Unit>& units) {
  for (const Value* input : given_.model.graph().inputs()) add_borders(*input, {});
  given_.model.graph().for_each_node([&](const Node& node) {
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

/// The conversions and changes of layout between a value's writer and its readers.
void Timing::add_borders(const Value& value, const State& writer) {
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
    // The runtime carries integers through these whatever the plan says.
    if (is_data && reader.integer != kNo && is_one_of(*use.node, {"Reshape", "Transpose"}))
      cut_.imply(is_written, reader.integer);
    pay_if(is_written, is_read.back(), costs_.pass(Kernel::kConvert, false, value));
    if (reader.unit && is_written != kNo)
      pay_if(is_written, is_read.back(), costs_.surcharge_after_integers(*reader.unit, value));
    // It hands their layout through a Resize only to other integers.
    if (writer.unit && CostModel::interpolates(*writer.unit))
      cut_.imply(writer.channels_last, is_read.back());
    channels_last.push_back(reader.channels_last);
    // A float convolution on a few channels reads the plain layout.
    const bool reads_plain =
        is_data && reader.unit->layer && reader.unit->layer->input_channels < 8;
    unblocked.push_back(reads_plain ? kYes : reader.unblocked);
  }
  pay_if(cut_.any_of(is_read), is_written, costs_.pass(Kernel::kConvert, true, value));
  pay_if(cut_.any_of(channels_last), cut_.all_of(channels_last),
         costs_.pass(Kernel::kReorder, true, value));
  pay_if(cut_.any_of(unblocked), cut_.all_of(unblocked),
         costs_.pass(Kernel::kReorder, false, value));
  if (!given_.harms.tensors.contains(value.id())) return;
  // Integers that are only moved on have been paid for where they were rounded.
  const bool moves =
      writer.unit && (writer.unit->role == Role::kMovesValues || writer.unit->role == Role::kJoins);
  is_read.push_back(is_written);
  rounds_[value.id()] = {cut_.any_of(is_read), moves ? is_written : kNo};
}

}  // namespace onnxquant
