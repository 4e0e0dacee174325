// OpenVINO's CPU plugin. A pair on a layer's input is enough: it finds the rest itself.
#include "emit/emit_blocks.h"
#include "passes.h"
#include "targets/definitions.h"

namespace onnxquant {

Target openvino_target() {
  constexpr Scheme kLayer{
      .input = kUint8Activations, .weight = kInt8Weights, .saturation = Saturation::kWithinTap};
  constexpr Format kInt8Blocks{DataType::kInt8, true, Granularity::kBlock, 0, 64};
  return {.name = "openvino",
          .activations = {kUint8Activations, kInt8Activations},
          .weights = {kInt8Weights},
          .rules = {{{"Conv", "ConvTranspose", "MatMul", "Gemm"}, kLayer},
                    {{"MatMul", "Gemm", "Gather"}, kInBlocks},
                    {{"Conv", "ConvTranspose", "MatMul", "Gemm", "Gather", "LSTM", "GRU", "RNN"},
                     kStoredInt8}},
          // Without VNNI, only its convolutions have a fast int8 kernel.
          .rewrites = {Rewrite::kRepeatInputChannels, Rewrite::kAsConvolution},
          .fuses_residual_add = true,
          .costs = built_in_costs("openvino"),
          .passes = {{TargetPass::Stage::kAfterActivations, quantize_before_pools},
                     {TargetPass::Stage::kAfterWeights, spell_out_hard_sigmoids},
                     {TargetPass::Stage::kAfterWeights, add_biases_apart}},
          .blocks = {.formats = {kUint4Blocks, kInt8Blocks}, .write = write_blocked_dequantize}};
}

}  // namespace onnxquant
