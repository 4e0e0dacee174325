#include "loop_body.h"

#include <algorithm>

#include "onnxquant/ops/unavailable.h"
#include "onnxquant/support/limits.h"
#include "stacking.h"
#include "varying_types.h"

namespace onnxquant {
namespace {

/// Each round infers all the loops inside again, so deep ones get few.
int rounds_allowed(const Node& node) {
  int depth = 0;
  for (const Node* outer = node.graph().parent(); outer; outer = outer->graph().parent()) {
    depth += !outer->is("If");
  }
  return depth < 3 ? 4 : 0;
}

/// The search for a type that a carried value has on every trip.
class Invariant {
 public:
  Invariant(ShapeContext& context, Type first) : context_(context), type_(std::move(first)) {
    type_.contents.reset();
    if (type_.shape) varies_.resize(type_.shape->size());
  }

  const Type& type() const { return type_; }
  void forget_shape() { type_.shape.reset(); }

  /// Gives up whatever a trip that ends with `next` does not keep. Returns whether it had to.
  bool widen(const Type& next) {
    bool changed = next.is_optional && !std::exchange(type_.is_optional, true);
    if (!type_.shape) return changed;
    if (!next.shape || next.shape->size() != type_.shape->size()) {
      forget_shape();
      return true;
    }
    for (size_t axis = 0; axis < varies_.size(); ++axis) {
      if (varies_[axis] || (*type_.shape)[axis] == (*next.shape)[axis]) continue;
      (*type_.shape)[axis] = context_.data_dependent_dim();
      varies_[axis] = changed = true;
    }
    return changed;
  }

 private:
  ShapeContext& context_;
  Type type_;
  std::vector<bool> varies_;
};

/// The tensor that each trip appends, if a carried value is a list that starts empty.
const Value* appended_tensor(const Node& node, const Graph& body, const CarriedValues& carried,
                             size_t index) {
  if (!is_empty_sequence(node.input(carried.first_input + index))) return nullptr;
  const Node* insert = body.outputs()[carried.first_output + index]->producer();
  const bool appends = insert && insert->is("SequenceInsert") &&
                       insert->input(0) == body.inputs()[carried.first_input + index];
  return appends ? insert->input(1) : nullptr;
}

}  // namespace

std::vector<Type> infer_loop_body(ShapeContext& context, std::vector<Type> inputs,
                                  const CarriedValues& carried) {
  Graph& body = context.node().subgraph("body");
  require(body.inputs().size() == inputs.size() &&
              body.outputs().size() >= carried.first_output + carried.count,
          "the body does not fit the node");
  std::vector<Invariant> invariants;
  invariants.reserve(carried.count);
  for (size_t i = 0; i < carried.count; ++i) {
    invariants.emplace_back(context, inputs[carried.first_input + i]);
  }
  std::vector<Type> outputs;
  bool changed = true;
  for (int rounds = rounds_allowed(context.node()); changed && rounds >= 0; --rounds) {
    for (size_t i = 0; i < carried.count; ++i) {
      if (rounds == 0) invariants[i].forget_shape();
      inputs[carried.first_input + i] = invariants[i].type();
    }
    outputs = context.host().infer_subgraph(body, inputs);
    changed = false;
    for (size_t i = 0; i < carried.count; ++i) {
      changed |= invariants[i].widen(outputs[carried.first_output + i]);
    }
  }

  const SubgraphBoundary boundary(context);
  for (size_t i = 0; i < carried.count; ++i) {
    Type type = invariants[i].type();
    if (const Value* tensor = appended_tensor(context.node(), body, carried, i)) {
      type.shape = tensor->type.shape;
    }
    context.set_output(i, boundary.exported(type));
  }
  outputs.erase(outputs.begin(), outputs.begin() + carried.first_output + carried.count);
  for (Type& type : outputs) type = boundary.exported(type);
  return outputs;
}

Type stacked_type(ShapeContext& context, Type part, const Dim& trips, int64_t axis) {
  Type type{.element = part.element, .shape = std::move(part.shape)};
  if (!type.shape) return type;
  Dims& dims = *type.shape;
  if (trips.lower_bound() < 1) {
    // Without a trip there is no part to take the other sizes from.
    for (Dim& dim : dims) {
      if (!dim.constant()) dim = context.data_dependent_dim();
    }
  }
  dims.insert(dims.begin() + normalize_axis(axis, std::ssize(dims) + 1), trips);
  return type;
}

void StackedOutput::append(Datum part) {
  is_available_ = is_available_ && !is_unavailable(part);
  if (!is_available_) return;
  bytes_ += std::ssize(part.tensor().bytes());
  require(bytes_ <= limits::kTensorBytes, "a stacked output is over the limit of ",
          limits::kTensorBytes >> 30, " GiB");
  parts_.push_back(std::move(part.tensor()));
}

Datum StackedOutput::finish(int64_t axis, bool reversed) {
  if (!is_available_) return unavailable();
  if (parts_.empty()) return without_trips(axis);
  if (reversed) std::ranges::reverse(parts_);
  return stack(std::move(parts_), axis);
}

/// As in ONNX Runtime, it has the sizes that are known beforehand, and 0 for the others.
Tensor StackedOutput::without_trips(int64_t axis) const {
  const Type& inferred = body_.outputs()[output_]->type;
  const DeclaredType& declared = body_.output_slots[output_].declared;
  Shape shape;
  if (declared.shape) {
    for (const DeclaredDim& dim : *declared.shape) shape.push_back(dim.size.value_or(0));
  }
  if (inferred.shape) {
    shape.resize(inferred.shape->size());
    for (size_t i = 0; i < shape.size(); ++i) {
      shape[i] = (*inferred.shape)[i].constant().value_or(shape[i]);
    }
  }
  shape.insert(shape.begin() + normalize_axis(axis, std::ssize(shape) + 1), 0);
  return Tensor::zeros(
      inferred.element == DataType::kUndefined ? declared.element : inferred.element, shape);
}

void carry_over(std::vector<Datum> outputs, const CarriedValues& carried, std::vector<Datum>& state,
                std::vector<StackedOutput>& stacks) {
  auto output = outputs.begin() + carried.first_output;
  state.resize(carried.first_input);
  for (size_t i = 0; i < carried.count; ++i) state.push_back(std::move(*output++));
  for (StackedOutput& stack : stacks) stack.append(std::move(*output++));
}

std::vector<StackedOutput> make_stacks(const KernelContext& context, const Graph& body,
                                       const CarriedValues& carried) {
  const size_t needed = carried.first_output + std::max(carried.count, context.output_count());
  require(body.outputs().size() >= needed, "its body has ", body.outputs().size(),
          " outputs where ", needed, " are expected");
  std::vector<StackedOutput> stacks;
  for (size_t i = carried.first_output + carried.count; i < needed; ++i) {
    stacks.emplace_back(body, i);
  }
  return stacks;
}

}  // namespace onnxquant
