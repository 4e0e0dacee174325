#include "onnxquant/quant/emit.h"

#include "emit_stages.h"

namespace onnxquant {

void emit(Model& model, const Plan& plan) {
  std::vector<Layer> layers;
  layers.reserve(plan.layers.size());
  for (const LayerPlan& planned : plan.layers)
    layers.push_back(*as_layer(model.node(planned.node)));

  const bool is_needed =
      !layers.empty() || !plan.pairs.empty() || !plan.recurrent_layers.empty() || plan.float_type;
  const bool was_half = is_needed && widen_floats(model);
  emit_pairs(model, plan);
  if (plan.target->needs_output_pair) guard_float_nodes(model, plan);
  emit_layers(model, plan, layers);
  emit_recurrent_layers(model, plan);
  if (plan.target->needs_output_pair && !plan.pairs.empty()) guard_against_optimizer(model);
  if (plan.target->has_slow_hard_sigmoid) spell_out_hard_sigmoids(model);
  const bool stays_half = was_half && plan.target->computes_in_half && !plan.float_type;
  if (stays_half || plan.float_type == DataType::kFloat16) narrow_floats(model, plan);
  model.graph().remove_unused();
}

}  // namespace onnxquant
