// The operators that make, change and read sequences of tensors.
#include <algorithm>

#include "core/stacking.h"
#include "core/varying_types.h"
#include "onnxquant/ops/operator.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/ops/unavailable.h"
#include "onnxquant/support/limits.h"

namespace onnxquant {
namespace {

Type sequence_type(Type element) {
  return {.element = element.element, .shape = std::move(element.shape), .is_sequence = true};
}

void check_length(int64_t length) {
  require(length <= limits::kSequenceLength, "a sequence of ", length,
          " tensors is over the limit of ", limits::kSequenceLength);
}

/// A negative position counts from the end. `last` is the highest that is allowed.
int64_t position_in(const std::vector<Tensor>& sequence, int64_t position, int64_t last) {
  const int64_t length = std::ssize(sequence);
  require(position >= -length && position <= last, "position ", position,
          " is outside a sequence of length ", length);
  return position < 0 ? position + length : position;
}

/// Input 0, without a copy where nothing else reads it, so that a loop can append in linear time.
std::vector<Tensor> take_sequence(KernelContext& context) {
  require(context.has_input(0), "input 0 is missing");
  return context.inputs()[0].take_sequence();
}

void insert_checked(std::vector<Tensor>& sequence, int64_t position, const Tensor& tensor) {
  check_length(std::ssize(sequence) + 1);
  if (!sequence.empty()) {
    require(tensor.type() == sequence[0].type(), "a sequence of ", sequence[0].type(),
            " cannot hold a tensor of ", tensor.type());
  }
  sequence.insert(sequence.begin() + position, tensor);
}

void infer_empty(ShapeContext& context) {
  const auto element = static_cast<DataType>(context.attributes().get_int("dtype", 1));
  context.set_output(0, sequence_type({.element = element}));
}

void run_empty(KernelContext& context) { context.set_output(0, Datum::of_sequence({})); }

void infer_construct(ShapeContext& context) {
  Type type = context.input(0);
  for (size_t i = 1; i < context.input_count(); ++i) {
    type = either_type(context, type, context.input(i));
  }
  context.set_output(0, sequence_type(type));
}

void run_construct(KernelContext& context) {
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < context.input_count(); ++i) insert_checked(tensors, i, context.input(i));
  context.set_output(0, Datum::of_sequence(std::move(tensors)));
}

void infer_insert(ShapeContext& context) {
  const Type& tensor = context.input(1);
  context.set_output(0,
                     sequence_type(is_empty_sequence(context.node().input(0))
                                       ? tensor
                                       : either_type(context, element_type(context, 0), tensor)));
}

void run_insert(KernelContext& context) {
  std::vector<Tensor> tensors = take_sequence(context);
  const int64_t length = std::ssize(tensors);
  const int64_t position = context.has_input(2) ? context.input(2).to_int() : length;
  insert_checked(tensors, position_in(tensors, position, length), context.input(1));
  context.set_output(0, Datum::of_sequence(std::move(tensors)));
}

void infer_erase(ShapeContext& context) {
  context.set_output(0, sequence_type(element_type(context, 0)));
}

void run_erase(KernelContext& context) {
  std::vector<Tensor> tensors = take_sequence(context);
  const int64_t position = context.has_input(1) ? context.input(1).to_int() : -1;
  tensors.erase(tensors.begin() + position_in(tensors, position, std::ssize(tensors) - 1));
  context.set_output(0, Datum::of_sequence(std::move(tensors)));
}

void infer_at(ShapeContext& context) { context.set_output(0, element_type(context, 0)); }

void run_at(KernelContext& context) {
  const std::vector<Tensor>& tensors = context.datum(0).sequence();
  context.set_output(
      0, tensors[position_in(tensors, context.input(1).to_int(), std::ssize(tensors) - 1)]);
}

void infer_length(ShapeContext& context) { context.set_output(0, DataType::kInt64, Dims{}); }

void run_length(KernelContext& context) {
  context.set_output(0, Tensor::scalar<int64_t>(std::ssize(context.datum(0).sequence())));
}

/// The length that SplitToSequence's parts have along the axis, which is `whole` long.
Dim part_length(ShapeContext& context, const Dim& whole) {
  if (!context.has_input(1)) return 1;
  const auto lengths = context.constant_ints(1);
  if (lengths && !lengths->empty() && context.shape(1) && lengths->front() > 0) {
    const int64_t first = lengths->front();
    const bool are_equal = context.shape(1)->empty()
                               ? floor_div(whole, first) * first == whole
                               : std::ranges::count(*lengths, first) == std::ssize(*lengths);
    if (are_equal) return first;
  }
  return either_dim(context, 0, whole);
}

bool drops_split_axis(const Node& node) {
  return !node.input(1) && node.attributes.get_int("keepdims", 1) == 0;
}

void infer_split(ShapeContext& context) {
  Type type = sequence_type(context.input(0));
  if (type.shape) {
    const int axis = normalize_axis(context.attributes().get_int("axis", 0), type.shape->size());
    if (drops_split_axis(context.node())) {
      type.shape->erase(type.shape->begin() + axis);
    } else {
      (*type.shape)[axis] = part_length(context, (*type.shape)[axis]);
    }
  }
  context.set_output(0, type);
}

std::vector<int64_t> part_lengths(const Tensor* split, int64_t whole) {
  if (split && split->rank() > 0) return split->to_ints();
  const int64_t length = split ? split->to_int() : 1;
  require(length > 0, "cannot split into parts of length ", length);
  check_length(whole / length);
  std::vector<int64_t> lengths(whole / length, length);
  if (whole % length) lengths.push_back(whole % length);
  return lengths;
}

void run_split(KernelContext& context) {
  const Tensor& source = context.input(0);
  const int64_t axis = context.attributes().get_int("axis", 0);
  const int64_t whole = source.dim(axis);
  const bool drops_axis = drops_split_axis(context.node());
  std::vector<Tensor> parts;
  int64_t begin = 0;
  for (const int64_t length : part_lengths(context.optional_input(1), whole)) {
    require(length >= 0 && length <= whole - begin, "the parts do not fit into an axis of ", whole);
    parts.push_back(drops_axis ? unstack(source, axis, begin)
                               : slice_axis(source, axis, begin, begin + length));
    begin += length;
  }
  require(begin == whole, "the parts add up to ", begin, ", but the axis has length ", whole);
  context.set_output(0, Datum::of_sequence(std::move(parts)));
}

void infer_concat(ShapeContext& context) {
  Type type = element_type(context, 0);
  if (type.shape) {
    if (context.attributes().get_int("new_axis", 0)) {
      const int axis = normalize_axis(context.attributes().get_int("axis"), type.shape->size() + 1);
      type.shape->insert(type.shape->begin() + axis, context.data_dependent_dim());
    } else {
      const int axis = normalize_axis(context.attributes().get_int("axis"), type.shape->size());
      (*type.shape)[axis] = context.data_dependent_dim();
    }
  }
  context.set_output(0, type);
}

void run_concat(KernelContext& context) {
  const std::vector<Tensor>& parts = context.datum(0).sequence();
  require(!parts.empty(), "the sequence is empty");
  const int64_t axis = context.attributes().get_int("axis");
  const bool new_axis = context.attributes().get_int("new_axis", 0) != 0;
  context.set_output(0, new_axis ? stack(parts, axis) : concatenate(parts, axis));
}

void infer_map(ShapeContext& context) {
  Graph& body = context.node().subgraph("body");
  require(body.inputs().size() == context.input_count(), "the body does not fit the node");
  std::vector<Type> inputs;
  inputs.reserve(context.input_count());
  for (size_t i = 0; i < context.input_count(); ++i) {
    inputs.push_back(context.input(i).is_sequence ? element_type(context, i) : context.input(i));
  }
  const std::vector<Type> outputs = context.host().infer_subgraph(body, inputs);
  const SubgraphBoundary boundary(context);
  for (size_t i = 0; i < outputs.size(); ++i) {
    context.set_output(i, sequence_type(boundary.exported(outputs[i])));
  }
}

/// A sequence gives each run one of its tensors; anything else goes to every run.
Datum map_argument(const Datum& input, size_t index, size_t length) {
  if (!input.is_sequence() || is_unavailable(input)) return input;
  require(input.sequence().size() == length, "the sequences have the lengths ", length, " and ",
          input.sequence().size());
  return input.sequence()[index];
}

void run_map(KernelContext& context) {
  const Graph& body = context.node().subgraph("body");
  require(body.outputs().size() == context.output_count(), "it has ", context.output_count(),
          " outputs, but its body has ", body.outputs().size());
  const size_t length = needed(context.datum(0)).sequence().size();
  std::vector<std::vector<Tensor>> results(context.output_count());
  for (size_t index = 0; index < length; ++index) {
    std::vector<Datum> inputs;
    for (const Datum& input : context.inputs()) {
      inputs.push_back(map_argument(input, index, length));
    }
    const std::vector<Datum> outputs = context.run_subgraph(body, std::move(inputs));
    for (size_t i = 0; i < results.size(); ++i) {
      if (!is_unavailable(outputs[i])) results[i].push_back(outputs[i].tensor());
    }
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const bool is_whole = results[i].size() == length;
    context.set_output(i, is_whole ? Datum::of_sequence(std::move(results[i])) : unavailable());
  }
}

constexpr Operator sequence_operator(std::string_view type, void (*infer)(ShapeContext&),
                                     void (*run)(KernelContext&)) {
  return {type, infer, run, Role::kFloatOnly, Precision::kAny};
}

const OperatorFamily kSequences{
    sequence_operator("SequenceEmpty", infer_empty, run_empty),
    sequence_operator("SequenceConstruct", infer_construct, run_construct),
    sequence_operator("SequenceInsert", infer_insert, run_insert),
    sequence_operator("SequenceErase", infer_erase, run_erase),
    sequence_operator("SequenceAt", infer_at, run_at),
    sequence_operator("SequenceLength", infer_length, run_length),
    sequence_operator("SplitToSequence", infer_split, run_split),
    sequence_operator("ConcatFromSequence", infer_concat, run_concat),
    sequence_operator("SequenceMap", infer_map, run_map),
};

}  // namespace
}  // namespace onnxquant
