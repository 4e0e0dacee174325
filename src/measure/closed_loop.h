#pragma once

#include <vector>

#include "onnxquant/measure/trace.h"
#include "onnxquant/samples/sample_source.h"

namespace onnxquant {

/// Makes the error in a model's states count by what it does to the other outputs.
class ClosedLoop {
 public:
  ClosedLoop(const Model& model, const SampleSource& samples);

  /// Sets the most steps before a judged sample from the multiplications of one, and returns it.
  /// Until then, and for a model without states, there are none.
  size_t ration_steps(double work);

  /// The samples that lead up to this one without a break, of which only the first keeps its
  /// states. `feeds` gets the states that the float model reaches through them.
  std::vector<Feeds> lead_in(const Tracer& float_model, size_t index, Feeds& feeds) const;

  /// The sample with the states that the candidate reaches through the lead-in. If there is none,
  /// its states are off by the error that the candidate makes in one step.
  Feeds with_own_states(const Tracer& candidate, Observer* observer,
                        const std::vector<Feeds>& lead_in, const Feeds& feeds,
                        const Trace& expected) const;

 private:
  struct State {
    std::string input;
    size_t probe = 0;
  };

  /// The states of a run, by the inputs that read them.
  Feeds states_of(const Trace& trace) const;
  bool goes_on_from(const Feeds& states, const Feeds& feeds) const;

  const SampleSource& samples_;
  std::vector<State> states_;
  size_t steps_ = 0;
};

}  // namespace onnxquant
