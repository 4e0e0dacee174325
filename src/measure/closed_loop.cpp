#include "closed_loop.h"

#include <algorithm>

namespace onnxquant {
namespace {

/// In multiplications, for the steps before one judged sample.
constexpr double kLeadInWork = 2e8;
constexpr double kFewestSteps = 3;
constexpr double kMostSteps = 24;
/// A recorded state that is this close to what the step before it leaves came from that step.
constexpr double kSameStateDb = 30;

bool are_alike(const Tensor& a, const Tensor& b) {
  return a.type() == b.type() && a.shape() == b.shape();
}

Feeds with_states(Feeds feeds, const Feeds& states) {
  for (const auto& [name, state] : states) feeds[name] = state;
  return feeds;
}

/// `state` plus the difference of `actual` from `expected`. It stays within the values that these
/// hold, since a state such as a variance must not turn negative.
Tensor disturbed(const Tensor& state, const Tensor& expected, const Tensor& actual) {
  std::vector<float> values = state.to_floats();
  const std::vector<float> wanted = expected.to_floats();
  const std::vector<float> got = actual.to_floats();
  const float low = std::min(std::ranges::min(values), std::ranges::min(got));
  const float high = std::max(std::ranges::max(values), std::ranges::max(got));
  for (size_t i = 0; i < values.size(); ++i) {
    if (got[i] != wanted[i])
      values[i] = std::min(std::max(values[i] + (got[i] - wanted[i]), low), high);
  }
  return Tensor::of(state.shape(), values).cast(state.type());
}

}  // namespace

ClosedLoop::ClosedLoop(const Model& model, const SampleSource& samples) : samples_(samples) {
  const auto positions = output_positions(model.graph());
  for (const StateLink& pair : samples.states()) {
    states_.push_back({pair.input, positions.at(pair.output)});
  }
}

size_t ClosedLoop::ration_steps(double work) {
  if (states_.empty()) return 0;
  return steps_ = static_cast<size_t>(std::clamp(kLeadInWork / work, kFewestSteps, kMostSteps));
}

Feeds ClosedLoop::states_of(const Trace& trace) const {
  Feeds states;
  for (const auto& [input, probe] : states_) {
    if (trace.judged[probe].size() == 1) states[input] = trace.judged[probe][0];
  }
  return states;
}

bool ClosedLoop::goes_on_from(const Feeds& states, const Feeds& feeds) const {
  return states.size() == states_.size() && std::ranges::all_of(states, [&](const auto& state) {
           const Tensor& left = state.second.tensor();
           const Tensor& given = feeds.at(state.first).tensor();
           if (identical(left, given)) return true;
           ErrorEnergy error;
           error.add(given, left);
           return error.sqnr_db().value_or(0) >= kSameStateDb;
         });
}

std::vector<Feeds> ClosedLoop::lead_in(const Tracer& float_model, size_t index,
                                       Feeds& feeds) const {
  std::vector<Feeds> steps;
  Feeds states;
  for (size_t back = steps_; back > 0; --back) {
    std::optional<Feeds> step = samples_.load_before(index, back);
    if (!step) continue;
    if (!goes_on_from(states, *step)) {
      steps.clear();
      states.clear();
    }
    states = states_of(float_model.run(with_states(*step, states)));
    if (!steps.empty()) {
      for (const State& state : states_) step->erase(state.input);
    }
    steps.push_back(std::move(*step));
  }
  if (steps.empty() || !goes_on_from(states, feeds)) return {};
  feeds = with_states(feeds, states);
  return steps;
}

Feeds ClosedLoop::with_own_states(const Tracer& candidate, Observer* observer,
                                  const std::vector<Feeds>& lead_in, const Feeds& feeds,
                                  const Trace& expected) const {
  if (states_.empty()) return feeds;
  // A candidate that lacks a state, or gives it another form, is reported by its outputs.
  const auto is_usable = [&](const Feeds& states) {
    return states.size() == states_.size() && std::ranges::all_of(states, [&](const auto& state) {
             return are_alike(state.second.tensor(), feeds.at(state.first).tensor());
           });
  };
  Feeds states;
  for (const Feeds& step : lead_in) {
    states = states_of(candidate.run(with_states(step, states), nullptr, observer));
    if (!is_usable(states)) return feeds;
  }
  if (!lead_in.empty()) return with_states(feeds, states);

  const Feeds wanted = states_of(expected);
  const Feeds got = states_of(candidate.run(feeds, &expected, observer));
  if (!is_usable(wanted) || !is_usable(got)) return feeds;
  for (const auto& [name, state] : got) {
    if (!is_floating(state.tensor().type()) || state.tensor().size() == 0) continue;
    states[name] = disturbed(feeds.at(name).tensor(), wanted.at(name).tensor(), state.tensor());
  }
  return with_states(feeds, states);
}

}  // namespace onnxquant
