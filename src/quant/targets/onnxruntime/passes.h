#pragma once

#include "onnxquant/quant/plan/plan.h"

namespace onnxquant {

/// Whether it is an AveragePool that counts its padding, which OpenVINO would fill with the integer
/// 0 and not with the zero point.
bool averages_padding(const Node& node);

/// Keeps the result right in OpenVINO.
void guard_other_runtimes(Model& model, const Plan& plan);

/// Keeps the runtime from quantizing float nodes that stand between pairs.
void guard_float_nodes(Model& model, const Plan& plan);

/// Standard ONNX has no integer LSTM, so these become com.microsoft's DynamicQuantizeLSTM.
void write_dynamic_lstms(Model& model, const Plan& plan);

/// Weights in blocks, as the operators that the runtime has fast kernels for.
void write_n_bits(Model& model, std::span<const BlockLayer> layers);
/// The release that those need, if it is later than what other results do.
std::string n_bits_requirement(const Plan& plan);

/// Takes a model's own SkipLayerNormalization apart, and the bias out of its Gelu operators.
void split_slow_fusions(Model& model, const Plan& plan);

/// Writes a Softmax over the channels of a picture as its five steps.
void spell_out_slow_softmaxes(Model& model, const Plan& plan);

/// Keeps the runtime from making a SkipLayerNormalization.
void keep_sums_from_norms(Model& model, const Plan& plan);

/// Writes the two layers of a transformer's feed-forward block as Gemm nodes.
void flatten_feed_forward_blocks(Model& model, const Plan& plan);

/// Gives the other matrix products the bias and the zero point that cost least.
void trim_products(Model& model, const Plan& plan);

/// Keeps the runtime from the rewrites that it gets wrong.
void guard_against_optimizer(Model& model, const Plan& plan);

}  // namespace onnxquant
