// TensorRT, as NVIDIA documents it. Every zero point is 0, and it loads no int8 constant that a
// DequantizeLinear does not read, so weights cannot merely be stored.
#include "targets/definitions.h"

namespace onnxquant {

Target tensorrt_target() {
  constexpr Scheme kLayer{.input = kSymmetricInt8Activations, .weight = kInt8Weights};
  return {.name = "tensorrt",
          .activations = {kSymmetricInt8Activations},
          .weights = {kInt8Weights},
          .rules = {{{"Conv", "ConvTranspose", "MatMul", "Gemm"}, kLayer}},
          .fuses_residual_add = true,
          .computes_in_half = true};
}

}  // namespace onnxquant
