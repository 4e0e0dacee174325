// LinearAttention: a recurrence over one matrix of state for each head.
#include <algorithm>
#include <cmath>

#include "core/operands.h"
#include "onnxquant/support/parallel.h"

namespace onnxquant {
namespace {

enum Input : size_t { kQueries, kKeys, kValues, kPastState, kDecay, kBeta };

struct HeadCounts {
  explicit HeadCounts(const Attributes& attributes)
      : queries(attributes.get_int("q_num_heads")),
        keys(attributes.get_int("kv_num_heads")),
        values(attributes.get_int("v_num_heads", 0)) {
    if (values == 0) values = keys;
    outputs = std::max(queries, values);
    require(queries > 0 && keys > 0 && values > 0 && queries % keys == 0 && values % keys == 0 &&
                (queries == keys || values == keys),
            "the numbers of heads do not fit together");
  }

  int64_t queries, keys, values, outputs;
};

void infer_linear_attention(ShapeContext& context) {
  const HeadCounts heads(context.attributes());
  const Dims q = dims_of_rank(context, kQueries, 3);
  const Dim depth = floor_div(q[2], heads.queries);
  const Dim width = floor_div(dims_of_rank(context, kValues, 3)[2], heads.values);
  const DataType state =
      context.input(context.has_input(kPastState) ? kPastState : kQueries).element;
  context.set_output(0, context.input(kQueries).element, Dims{q[0], q[1], width * heads.outputs});
  context.set_output(1, state, Dims{q[0], heads.values, depth, width});
  context.set_output(2, state, Dims{q[0], q[1], heads.values, depth, width});
}

/// Adds factor * weights * matrix to `sums`.
void add_weighted_rows(const float* matrix, std::span<const float> weights, float factor,
                       std::span<float> sums) {
  for (const float weight : weights) {
    for (float& sum : sums) sum += factor * weight * *matrix++;
  }
}

class Recurrence {
 public:
  explicit Recurrence(const KernelContext& context);
  void run(KernelContext& context) const;

 private:
  /// A token is an index into [batch, steps].
  void update(int64_t token, int64_t head, float* state) const;

  HeadCounts heads_;
  Tensor q_, k_, v_, decay_, beta_;
  int64_t batch_, steps_, depth_, width_;
};

Recurrence::Recurrence(const KernelContext& context)
    : heads_(context.attributes()),
      q_(context.input(kQueries).cast(DataType::kFloat)),
      k_(context.input(kKeys).cast(DataType::kFloat)),
      v_(context.input(kValues).cast(DataType::kFloat)),
      batch_(q_.dim(0)),
      steps_(q_.dim(1)),
      depth_(q_.dim(2) / heads_.queries),
      width_(v_.dim(2) / heads_.values) {
  require(depth_ > 0 && width_ > 0, "the heads are empty");
  require_shape(q_, {batch_, steps_, heads_.queries * depth_}, "query");
  require_shape(k_, {batch_, steps_, heads_.keys * depth_}, "key");
  require_shape(v_, {batch_, steps_, heads_.values * width_}, "value");
  enum class Rule { kGatedDelta, kGated, kDelta, kLinear };
  const auto rule = choice<Rule>(context.attributes(), "update_rule",
                                 {"gated_delta", "gated", "delta", "linear"});
  if (rule == Rule::kGatedDelta || rule == Rule::kGated) {
    decay_ = context.input(kDecay).cast(DataType::kFloat);
    const int64_t per_head = decay_.dim(-1) == heads_.values ? 1 : depth_;
    require_shape(decay_, {batch_, steps_, element_count(Shape{heads_.values, per_head})}, "decay");
  }
  if (rule == Rule::kGatedDelta || rule == Rule::kDelta) {
    beta_ = context.input(kBeta).cast(DataType::kFloat);
    require_shape(beta_, {batch_, steps_, beta_.dim(-1) == 1 ? 1 : heads_.values}, "beta");
  }
}

void Recurrence::update(int64_t token, int64_t head, float* state) const {
  const int64_t slot = token * heads_.values + head;
  const auto key =
      k_.values<float>().subspan(slot / (heads_.values / heads_.keys) * depth_, depth_);
  for (int64_t i = 0; i < depth_ && decay_.is_defined(); ++i) {
    const float kept =
        std::exp(decay_.data<float>()[decay_.dim(2) == heads_.values ? slot : slot * depth_ + i]);
    for (int64_t j = 0; j < width_; ++j) state[i * width_ + j] *= kept;
  }
  std::vector<float> change(v_.data<float>() + slot * width_,
                            v_.data<float>() + (slot + 1) * width_);
  float rate = 1;
  if (beta_.is_defined()) {
    add_weighted_rows(state, key, -1, change);
    rate = beta_.data<float>()[beta_.dim(2) == 1 ? token : slot];
  }
  for (const float weight : key) {
    for (const float value : change) *state++ += rate * weight * value;
  }
}

void Recurrence::run(KernelContext& context) const {
  const Shape shape{batch_, heads_.values, depth_, width_};
  const Tensor past = context.has_input(kPastState)
                          ? context.input(kPastState)
                          : Tensor::zeros(context.input(kQueries).type(), shape);
  require_shape(past, shape, "past_state");
  Tensor states = past.cast(DataType::kFloat).clone();
  Tensor y = Tensor::zeros(DataType::kFloat,
                           {batch_, steps_, element_count(Shape{heads_.outputs, width_})});
  Tensor history = Tensor::uninitialized(
      DataType::kFloat,
      {batch_, context.wants_output(2) ? steps_ : 0, heads_.values, depth_, width_});
  const float given_scale = context.attributes().get_float("scale", 0);
  const float scale = given_scale != 0 ? given_scale : 1 / std::sqrt(depth_);
  const int64_t readers = heads_.outputs / heads_.values, size = depth_ * width_;
  parallel_for_each(batch_ * heads_.values, [&](int64_t task) {
    float* state = states.mutable_data<float>() + task * size;
    for (int64_t step = 0; step < steps_; ++step) {
      const int64_t token = task / heads_.values * steps_ + step, head = task % heads_.values;
      const int64_t slot = token * heads_.values + head;
      update(token, head, state);
      if (history.size() > 0) std::copy_n(state, size, history.mutable_data<float>() + slot * size);
      for (int64_t reader = slot * readers; reader < (slot + 1) * readers; ++reader) {
        const int64_t query = reader / (heads_.outputs / heads_.queries);
        add_weighted_rows(state, q_.values<float>().subspan(query * depth_, depth_), scale,
                          y.mutable_values<float>().subspan(reader * width_, width_));
      }
    }
  });
  context.set_output(0, y.cast(context.input(kQueries).type()));
  context.set_output(1, states.cast(past.type()));
  context.set_output(2, history.cast(past.type()));
}

void run_linear_attention(KernelContext& context) { Recurrence(context).run(context); }

const OperatorFamily kFamily{
    {"LinearAttention", infer_linear_attention, run_linear_attention, Role::kFloatOnly,
     Precision::kAny},
};

}  // namespace
}  // namespace onnxquant
