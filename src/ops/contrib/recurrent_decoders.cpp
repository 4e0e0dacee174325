// What onnxruntime-genai writes for decoders that keep a state in place of a cache (Gated
// DeltaNet).
#include "core/heads.h"
#include "core/operands.h"
#include "onnxquant/ops/decomposition.h"

namespace onnxquant {
namespace {

constexpr int kOpset = 27;

/// The standard operator of the same name, with the same inputs, an output and a state.
void build_standard_twin(NodeBuilder& build, Attributes attributes) {
  const auto inputs = build.node().inputs();
  Value* y =
      build.main_op(build.node().op_type, {inputs.begin(), inputs.end()}, std::move(attributes));
  build.set_output(0, y);
  build.set_output(1, &y->producer()->add_output("state"));
}

void build_causal_conv(NodeBuilder& build) {
  require_known_form(
      build.node(), 4, {"activation", "dilation"},
      {{"ndim", int64_t{1}}, {"channels_last", int64_t{0}}, {"state_window", int64_t{0}}});
  build_standard_twin(build, build.attributes());
}

/// Here kv_num_heads counts the heads of values, and the keys may have fewer.
void build_linear_attention(NodeBuilder& build) {
  require_known_form(build.node(), 6,
                     {"q_num_heads", "kv_num_heads", "scale", "update_rule", "chunk_size"},
                     {{"state_window", int64_t{0}}});
  Attributes attributes = build.attributes();
  const int64_t queries = head_count(attributes, "q_num_heads"),
                values = head_count(attributes, "kv_num_heads");
  const int64_t keys =
      build.input_dim(1, 2) / std::max<int64_t>(build.input_dim(0, 2) / queries, 1);
  require<UnsupportedError>(keys == queries || (keys == values && queries > keys), "there are ",
                            keys, " heads of keys");
  attributes.set("kv_num_heads", keys);
  attributes.set("v_num_heads", values);
  build_standard_twin(build, std::move(attributes));
}

void build_linear_attention_gate(NodeBuilder& build) {
  require_known_form(build.node(), 4, {});
  Value* rate = build.op("Softplus", {build.add(build.input(0), build.input(1))});
  build.set_output(0, build.main_op("Mul", {rate, build.input(2)}));
  if (Value* b = build.optional_input(3)) build.set_output(1, build.op("Sigmoid", {b}));
}

void build_gated_rms_norm(NodeBuilder& build) {
  require_known_form(build.node(), 3, {"activation", "epsilon"});
  Value* groups =
      build.op("Reshape", {build.input(0), build.integers({-1, build.input_dim(1, 0)})});
  Value* y = build.main_op("RMSNormalization", {groups, build.input(1)},
                           {{"epsilon", build.attributes().get_float("epsilon", 1e-5F)}});
  y = build.op("Reshape", {y, build.op("Shape", {build.input(0)})}, {{"allowzero", int64_t{1}}});
  const bool is_silu =
      choice_index(build.attributes(), "activation", {"silu", "swish", "sigmoid"}) < 2;
  build.set_output(0,
                   build.op("Mul", {y, build.op(is_silu ? "Swish" : "Sigmoid", {build.input(2)})}));
}

const DecomposedFamily kFamily{
    {kMicrosoftDomain, "CausalConvWithState", build_causal_conv, kOpset},
    {kMicrosoftDomain, "LinearAttention", build_linear_attention, kOpset},
    {kMicrosoftDomain, "LinearAttentionGate", build_linear_attention_gate, kOpset},
    {kMicrosoftDomain, "GatedRMSNorm", build_gated_rms_norm, kOpset, false, infer_like_input},
};

}  // namespace
}  // namespace onnxquant
