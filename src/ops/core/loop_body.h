#pragma once

#include <vector>

#include "onnxquant/ops/operator.h"

/// What Loop and Scan share: state that is carried from trip to trip, and outputs that are stacked.
namespace onnxquant {

/// Where the carried values start in each list. The body's stacked outputs follow them.
struct CarriedValues {
  size_t count = 0;
  size_t first_input = 0;
  size_t first_output = 0;
};

/// Infers the body with types that hold on every trip, starting from those of the first trip, and
/// sets the node's carried outputs. Returns the types of one trip's stacked outputs, as seen from
/// outside.
std::vector<Type> infer_loop_body(ShapeContext& context, std::vector<Type> inputs,
                                  const CarriedValues& carried);
Type stacked_type(ShapeContext& context, Type part, const Dim& trips, int64_t axis);

/// One output that gains a part on every trip.
class StackedOutput {
 public:
  StackedOutput(const Graph& body, size_t output) : body_(body), output_(output) {}

  void append(Datum part);
  Datum finish(int64_t axis, bool reversed);

 private:
  Tensor without_trips(int64_t axis) const;

  const Graph& body_;
  size_t output_;
  std::vector<Tensor> parts_;
  int64_t bytes_ = 0;
  bool is_available_ = true;
};

/// Moves a trip's outputs into the next trip's inputs and onto the stacks.
void carry_over(std::vector<Datum> outputs, const CarriedValues& carried, std::vector<Datum>& state,
                std::vector<StackedOutput>& stacks);
/// Also checks that the body has the outputs that the node needs.
std::vector<StackedOutput> make_stacks(const KernelContext& context, const Graph& body,
                                       const CarriedValues& carried);

}  // namespace onnxquant
