// ONNX Runtime's CPU kernels. A node runs as integer only if its whole group of DequantizeLinear,
// node and QuantizeLinear matches, so convolutions and what lies between them write integers.
#include <algorithm>

#include "onnxquant/pattern/layer.h"
#include "onnxquant/pattern/queries.h"
#include "passes.h"
#include "targets/definitions.h"

namespace onnxquant {
namespace {

constexpr Scheme kProduct{.input = kUint8Activations,
                          .weight = kInt8Weights,
                          .integer_bias = true,
                          .saturation = Saturation::kAcrossTaps};
constexpr Scheme kBetweenLayers{.input = kUint8Activations, .output = kUint8Activations};
constexpr Scheme kDynamic{.mode = Mode::kDynamic,
                          .input = kUint8Activations,
                          .weight = kInt8Weights,
                          .saturation = Saturation::kAcrossTaps};

constexpr Scheme with_output(Scheme scheme) {
  scheme.output = scheme.input;
  return scheme;
}

constexpr Scheme rewritten(Scheme scheme, Rewrite rewrite) {
  scheme.rewrite = rewrite;
  return scheme;
}

/// The runtime would fuse the MatMul and this Add into a Gemm that it runs in float.
bool precedes_foreign_add(Node& product) {
  const std::optional<Layer> layer = as_layer(product);
  const Node* add = layer && !layer->bias_add ? only_local_user(*layer->output) : nullptr;
  return add && add->is("Add") && !std::ranges::all_of(add->inputs(), [](const Value* input) {
           return input && input->type.shape && input->type.shape->size() > 2;
         });
}

bool is_nearest(Node& resize) {
  return resize.attributes.get_string("mode", "nearest") == "nearest" &&
         resize.attributes.get_string("coordinate_transformation_mode", "") != "tf_crop_and_resize";
}

bool has_plain_window(Node& pool) {
  return !pool.attributes.get_int("ceil_mode", 0) && !averages_padding(pool) &&
         std::ranges::all_of(pool.attributes.get_ints("dilations"),
                             [](int64_t d) { return d == 1; });
}

bool has_no_indices(Node& pool) { return pool.outputs().size() == 1; }

bool is_rising_gate(Node& gate) { return as_hard_sigmoid(gate).has_value(); }

/// The integer LSTM is slower than float at a hidden size of 32, and twice as fast at 128.
bool is_wide(Node& lstm) {
  constexpr int64_t kFewestHiddenUnits = 96;
  const Tensor* recurrence = lstm.constant_input(2);
  return lstm.attributes.get_int("layout", 0) == 0 && recurrence && recurrence->rank() == 3 &&
         recurrence->dim(2) >= kFewestHiddenUnits;
}

}  // namespace

Target onnxruntime_target() {
  using enum TargetPass::Stage;
  return {
      .name = "onnxruntime",
      .activations = {kUint8Activations, kInt8Activations},
      .weights = {kInt8Weights, kUint8Weights},
      .rules =
          {{{"Conv"}, with_output(kProduct)},
           {{"MatMul"}, rewritten(kProduct, Rewrite::kZeroBias), precedes_foreign_add},
           {{"MatMul", "Gemm"}, kProduct},
           {{"Add", "Mul", "Concat", "Sigmoid", "LeakyRelu", "GlobalAveragePool"}, kBetweenLayers},
           {{"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Gather", "Slice", "Split",
             "DepthToSpace"},
            kBetweenLayers},
           {{"MaxPool"}, kBetweenLayers, has_no_indices},
           {{"AveragePool"}, kBetweenLayers, has_plain_window},
           {{"Resize"}, kBetweenLayers, is_nearest},
           {{"HardSigmoid"}, rewritten(kBetweenLayers, Rewrite::kGateAsAdd), is_rising_gate},
           // ConvInteger fuses with nothing, and whole models are slower with it than in float.
           {{"MatMul", "Gemm"}, kDynamic},
           {{"LSTM"}, kDynamic, is_wide},
           {{"MatMul", "Gemm", "Gather"}, kInBlocks},
           {{"Conv", "ConvTranspose", "MatMul", "Gemm", "Gather", "LSTM", "GRU", "RNN"},
            kStoredInt8}},
      .rewrites = {Rewrite::kPadInputChannels, Rewrite::kRepeatInputChannels},
      .keeps_attention = true,
      .runs_int8_cache = true,
      .overrides_weights = true,
      .costs = built_in_costs("onnxruntime"),
      .passes = {{kAfterActivations, guard_other_runtimes},
                 {kAfterActivations, guard_float_nodes},
                 {kAfterWeights, write_dynamic_lstms},
                 {kAfterWeights, split_slow_fusions},
                 {kAfterWeights, spell_out_slow_softmaxes},
                 {kAfterWeights, flatten_feed_forward_blocks},
                 {kAfterWeights, trim_products},
                 {kAfterWeights, keep_sums_from_norms},
                 {kAfterWeights, guard_against_optimizer}},
      .blocks = {.formats = {kUint4Blocks, kUint8Blocks}, .pads_rows = true, .write = write_n_bits},
      .requirement = n_bits_requirement};
}

}  // namespace onnxquant
