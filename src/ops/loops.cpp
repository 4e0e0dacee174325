// Loop and Scan.
#include <algorithm>

#include "core/loop_body.h"
#include "core/stacking.h"
#include "onnxquant/ops/unavailable.h"
#include "onnxquant/support/limits.h"

namespace onnxquant {
namespace {

void check_trips(int64_t trips) {
  require(trips <= limits::kLoopTrips, "it is over the limit of ", limits::kLoopTrips, " trips");
}

CarriedValues loop_state(const Node& node) {
  return {
      .count = std::max<size_t>(node.inputs().size(), 2) - 2, .first_input = 2, .first_output = 1};
}

/// The trip number and the condition are scalars, unless the body declares them as vectors.
Shape counter_shape(const Graph& body, size_t input) {
  require(input < body.inputs().size(), "its body has too few inputs");
  const auto& declared = body.inputs()[input]->declared.shape;
  return declared && declared->size() == 1 ? Shape{1} : Shape{};
}

Type counter_type(const Graph& body, size_t input, DataType element) {
  return {.element = element, .shape = Dims(counter_shape(body, input).size(), 1)};
}

/// Whether it is true, or is `trusted`.
bool always_holds(const Value* condition, const Value* trusted = nullptr) {
  while (condition && condition->producer() && condition->producer()->is("Identity")) {
    condition = condition->producer()->input(0);
  }
  if (!condition || condition == trusted) return true;
  const Tensor* constant = condition->constant();
  return constant && constant->size() == 1 && constant->to_int() != 0;
}

Dim loop_trips(ShapeContext& context, const Graph& body) {
  const std::optional<Dims> most = context.contents(0);
  if (!most || most->size() != 1) return context.data_dependent_dim();
  const Dim trips = max(most->front(), 0);
  const bool never_breaks =
      always_holds(context.node().input(1)) && always_holds(body.outputs()[0], body.inputs()[1]);
  return never_breaks ? trips : context.data_dependent_dim(trips);
}

void infer_loop(ShapeContext& context) {
  const Graph& body = context.node().subgraph("body");
  const CarriedValues carried = loop_state(context.node());
  std::vector<Type> inputs{counter_type(body, 0, DataType::kInt64),
                           counter_type(body, 1, DataType::kBool)};
  for (size_t i = 0; i < carried.count; ++i) inputs.push_back(context.input(2 + i));
  const std::vector<Type> parts = infer_loop_body(context, inputs, carried);
  if (parts.empty()) return;
  const Dim trips = loop_trips(context, body);
  for (size_t i = 0; i < parts.size(); ++i) {
    context.set_output(carried.count + i, stacked_type(context, parts[i], trips, 0));
  }
}

int64_t control_input(const KernelContext& context, size_t input, int64_t fallback) {
  return context.has_input(input) ? needed(context.datum(input)).tensor().to_int() : fallback;
}

void run_loop(KernelContext& context) {
  const Graph& body = context.node().subgraph("body");
  const CarriedValues carried = loop_state(context.node());
  std::vector<StackedOutput> stacks = make_stacks(context, body, carried);
  const int64_t most = control_input(context, 0, INT64_MAX);
  bool goes_on = control_input(context, 1, 1) != 0;
  const Shape trip_shape = counter_shape(body, 0);
  const Tensor yes = Tensor::scalar(true).reshaped(counter_shape(body, 1));
  if (goes_on && always_holds(body.outputs()[0], body.inputs()[1])) check_trips(most);

  std::vector<Datum> state(2);
  for (size_t i = 0; i < carried.count; ++i) state.push_back(std::move(context.inputs()[2 + i]));
  for (int64_t trip = 0; goes_on && trip < most; ++trip) {
    check_trips(trip + 1);
    state[0] = Tensor::scalar(trip).reshaped(trip_shape);
    state[1] = yes;
    std::vector<Datum> outputs = context.run_subgraph(body, std::exchange(state, {}));
    goes_on = needed(outputs[0]).tensor().to_int() != 0;
    carry_over(std::move(outputs), carried, state, stacks);
  }
  for (size_t i = 0; i < carried.count; ++i) context.set_output(i, std::move(state[2 + i]));
  for (size_t i = 0; i < stacks.size(); ++i) {
    context.set_output(carried.count + i, stacks[i].finish(0, false));
  }
}

CarriedValues scan_state(const Node& node) {
  const int64_t scanned = node.attributes.get_int("num_scan_inputs");
  require(scanned >= 1 && scanned <= std::ssize(node.inputs()), "num_scan_inputs is ", scanned,
          ", but it has ", node.inputs().size(), " inputs");
  return {.count = node.inputs().size() - scanned};
}

/// A list with an entry for each scanned input or output, which is 0 by default.
std::vector<int64_t> scan_list(const Attributes& attributes, std::string_view name, size_t count) {
  std::vector<int64_t> list = attributes.get_ints(name, std::vector<int64_t>(count));
  require(list.size() >= count, name, " has ", list.size(), " entries for ", count, " tensors");
  return list;
}

void infer_scan(ShapeContext& context) {
  const CarriedValues carried = scan_state(context.node());
  const size_t scanned = context.input_count() - carried.count;
  const auto input_axes = scan_list(context.attributes(), "scan_input_axes", scanned);
  std::optional<Dim> trips;
  std::vector<Type> inputs;
  for (size_t i = 0; i < context.input_count(); ++i) {
    Type& type = inputs.emplace_back(context.input(i));
    type.contents.reset();
    if (i < carried.count || !type.shape) continue;
    const int axis = normalize_axis(input_axes[i - carried.count], std::ssize(*type.shape));
    if (!trips || (*type.shape)[axis].constant()) trips = (*type.shape)[axis];
    type.shape->erase(type.shape->begin() + axis);
  }
  const std::vector<Type> parts = infer_loop_body(context, inputs, carried);
  if (!trips) trips = context.unknown_dim();
  const auto output_axes = scan_list(context.attributes(), "scan_output_axes", parts.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    context.set_output(carried.count + i, stacked_type(context, parts[i], *trips, output_axes[i]));
  }
}

int64_t scan_length(std::span<const Datum> scanned, const std::vector<int64_t>& axes) {
  std::optional<int64_t> length;
  for (size_t i = 0; i < scanned.size(); ++i) {
    if (is_unavailable(scanned[i])) continue;
    const int64_t own = scanned[i].tensor().dim(axes[i]);
    require(own == length.value_or(own), "the scanned inputs have the lengths ", length.value_or(0),
            " and ", own);
    length = own;
  }
  if (!length) throw UnavailableInput();
  check_trips(*length);
  return *length;
}

void run_scan(KernelContext& context) {
  const Attributes& attributes = context.attributes();
  const Graph& body = context.node().subgraph("body");
  const CarriedValues carried = scan_state(context.node());
  std::vector<StackedOutput> stacks = make_stacks(context, body, carried);
  const std::span<const Datum> scanned = context.inputs().subspan(carried.count);
  const auto axes = scan_list(attributes, "scan_input_axes", scanned.size());
  const auto backwards = scan_list(attributes, "scan_input_directions", scanned.size());
  const auto output_axes = scan_list(attributes, "scan_output_axes", stacks.size());
  const auto prepends = scan_list(attributes, "scan_output_directions", stacks.size());
  const int64_t length = scan_length(scanned, axes);

  std::vector<Datum> state;
  state.reserve(context.input_count());
  for (size_t i = 0; i < carried.count; ++i) state.push_back(std::move(context.inputs()[i]));
  for (int64_t trip = 0; trip < length; ++trip) {
    for (size_t i = 0; i < scanned.size(); ++i) {
      const int64_t index = backwards[i] ? length - 1 - trip : trip;
      state.push_back(is_unavailable(scanned[i])
                          ? scanned[i]
                          : Datum(unstack(scanned[i].tensor(), axes[i], index)));
    }
    std::vector<Datum> outputs = context.run_subgraph(body, std::exchange(state, {}));
    carry_over(std::move(outputs), carried, state, stacks);
  }
  for (size_t i = 0; i < carried.count; ++i) context.set_output(i, std::move(state[i]));
  for (size_t i = 0; i < stacks.size(); ++i) {
    context.set_output(carried.count + i, stacks[i].finish(output_axes[i], prepends[i] != 0));
  }
}

const OperatorFamily kLoops{
    {"Loop", infer_loop, run_loop, Role::kFloatOnly, Precision::kAny},
    {"Scan", infer_scan, run_scan, Role::kFloatOnly, Precision::kAny},
};

}  // namespace
}  // namespace onnxquant
