// Written by tools/bench/fit_costs.py. Each comment is that row's median error.
#pragma once

#include "onnxquant/quant/plan/kernel_costs.h"

namespace onnxquant {

// clang-format off
inline constexpr KernelCost kOnnxRuntimeAvx2[] = {
    {Kernel::kAdd, true, {1.57e+03, 0, 0, 0.105, 0, 0, 0}},  // 1%
    {Kernel::kAveragePool, false, {731, 0.0273, 0, 0, 0, 0, 0}},  // 8%
    {Kernel::kAveragePool, true, {0, 0.573, 0, 0, 0, 0, 0}},  // 6%
    {Kernel::kConcat, false, {319, 0, 0, 0.0833, 0, 0, 0}},  // 4%
    {Kernel::kConcat, true, {807, 0, 0, 0.0182, 0, 0, 0}},  // 12%
    {Kernel::kConvert, false, {850, 0, 0, 0.11, 0, 0, 0}},  // 12%
    {Kernel::kConvert, true, {822, 0, 0, 0.257, 0, 0, 0}},  // 4%
    {Kernel::kDense, false, {0, 0.0163, 0.771, 0, 0.102, 0, 0.746}},  // 8%
    {Kernel::kDense, true, {1.66e+03, 0.00927, 0, 0.0997, 0, 1.33, 0}},  // 4%
    {Kernel::kDepthwise, false, {711, 0.0351, 0.00768, 0, 0.99, 0.0521, 0}},  // 21%
    {Kernel::kDepthwise, true, {1.88e+03, 0.0348, 0, 0.158, 0.313, 0.714, 0}},  // 12%
    {Kernel::kFewInputs, false, {0, 0.0185, 0.0751, 0, 0.836, 0, 0}},  // 5%
    {Kernel::kFewInputs, true, {3.1e+03, 0.012, 0.0453, 0.0548, 0, 0.333, 0.253}},  // 3%
    {Kernel::kGlobalPool, false, {680, 0, 0.079, 0, 0, 0, 0}},  // 5%
    {Kernel::kGlobalPool, true, {889, 0, 0.0322, 0, 0, 0, 0}},  // 6%
    {Kernel::kLookup, true, {871, 0, 0, 0.276, 0, 0, 0}},  // 1%
    {Kernel::kMatrix, false, {520, 0.0171, 0.0108, 0, 0.0444, 0, 0.0501}},  // 4%
    {Kernel::kMatrix, true, {1.27e+03, 0.00796, 0.0406, 0.214, 0.00814, 0, 0}},  // 7%
    {Kernel::kMaxPool, false, {723, 0.0291, 0, 0, 0, 0, 0}},  // 4%
    {Kernel::kMaxPool, true, {789, 0.0226, 0, 0, 0, 0, 0}},  // 10%
    {Kernel::kMul, false, {425, 0, 0, 0.141, 0, 0, 0}},  // 8%
    {Kernel::kMul, true, {1.15e+03, 0, 0, 0.208, 0, 0, 0}},  // 0%
    {Kernel::kOddDepthwise, true, {1.89e+03, 0, 0, 0.617, 2.15, 1.84, 0}},  // 19%
    {Kernel::kPointwise, false, {700, 0.0165, 0.104, 0, 0.0647, 0, 0}},  // 7%
    {Kernel::kPointwise, true, {868, 0.00829, 0, 0.111, 0.0534, 1.67, 0}},  // 5%
    {Kernel::kReorder, false, {561, 0, 0, 0.132, 0, 0, 0}},  // 28%
    {Kernel::kReorder, true, {665, 0, 0, 0.0429, 0, 0, 0}},  // 24%
    {Kernel::kResize, false, {0, 0, 0, 0.0659, 0, 0, 0}},  // 9%
    {Kernel::kResize, true, {624, 0, 0, 0.694, 0, 0, 0}},  // 1%
    {Kernel::kUnfolded, false, {1.57e+03, 0.0207, 0.934, 0, 0.00722, 0.0607, 0.0252}},  // 18%
    {Kernel::kUnfolded, true, {1.67e+03, 0.00657, 0, 0.289, 0.653, 1.04, 0}},  // 18%
};

inline constexpr KernelCost kOnnxRuntimeVnni[] = {
    {Kernel::kAdd, true, {1.55e+03, 0, 0, 0.113, 0, 0, 0}},  // 6%
    {Kernel::kAveragePool, false, {775, 0.0234, 0, 0, 0, 0, 0}},  // 14%
    {Kernel::kAveragePool, true, {0, 0.64, 0, 0, 0, 0, 0}},  // 18%
    {Kernel::kConcat, false, {1.38e+03, 0, 0, 0.0721, 0, 0, 0}},  // 7%
    {Kernel::kConcat, true, {1.66e+03, 0, 0, 0.0146, 0, 0, 0}},  // 15%
    {Kernel::kConvert, false, {854, 0, 0, 0.104, 0, 0, 0}},  // 9%
    {Kernel::kConvert, true, {758, 0, 0, 0.0723, 0, 0, 0}},  // 14%
    {Kernel::kDense, false, {122, 0.00836, 0.821, 0, 0.05, 0, 0.0433}},  // 9%
    {Kernel::kDense, true, {2.03e+03, 0.00244, 0, 0.00546, 0.00473, 1.15, 0}},  // 8%
    {Kernel::kDepthwise, false, {1.2e+03, 0.00665, 0.00083, 0.102, 0.46, 0.0321, 0.00687}},  // 17%
    {Kernel::kDepthwise, true, {1.5e+03, 0.00561, 0.0185, 0.134, 0.477, 0.716, 0.00332}},  // 5%
    {Kernel::kFewInputs, false, {0, 0.00782, 0.104, 0, 5.57, 0.0563, 0.0121}},  // 8%
    {Kernel::kFewInputs, true, {1.13e+03, 0.000147, 0.0579, 0.0792, 0, 0.878, 0.164}},  // 2%
    {Kernel::kGlobalPool, false, {807, 0, 0.0478, 0, 0, 0, 0}},  // 7%
    {Kernel::kGlobalPool, true, {893, 0, 0.0335, 0, 0, 0, 0}},  // 9%
    {Kernel::kLookup, true, {843, 0, 0, 0.283, 0, 0, 0}},  // 1%
    {Kernel::kMatrix, false, {733, 0.00878, 0.0219, 0.0108, 0.0219, 0, 0}},  // 6%
    {Kernel::kMatrix, true, {1.76e+03, 0.00195, 0.0135, 0.169, 0.0105, 0, 0}},  // 8%
    {Kernel::kMaxPool, false, {791, 0.0221, 0, 0, 0, 0, 0}},  // 10%
    {Kernel::kMaxPool, true, {799, 0.0194, 0, 0, 0, 0, 0}},  // 22%
    {Kernel::kMul, false, {492, 0, 0, 0.125, 0, 0, 0}},  // 7%
    {Kernel::kMul, true, {1.15e+03, 0, 0, 0.208, 0, 0, 0}},  // 0%
    {Kernel::kOddDepthwise, true, {2.13e+03, 0.0382, 0.0416, 0.126, 0.0884, 1.47, 0.0187}},  // 9%
    {Kernel::kPointwise, false, {1.26e+03, 0.00819, 0.0897, 0, 0.0245, 0.589, 0}},  // 12%
    {Kernel::kPointwise, true, {1.69e+03, 0.00265, 0, 0, 0.0123, 2.19, 0}},  // 9%
    {Kernel::kReorder, false, {610, 0, 0, 0.0988, 0, 0, 0}},  // 20%
    {Kernel::kReorder, true, {694, 0, 0, 0.0407, 0, 0, 0}},  // 20%
    {Kernel::kResize, false, {0, 0, 0, 0.0702, 0, 0, 0}},  // 17%
    {Kernel::kResize, true, {137, 0, 0, 0.722, 0, 0, 0}},  // 3%
    {Kernel::kUnfolded, false, {1.71e+03, 0.0132, 0.48, 0, 0.0737, 0.17, 0.496}},  // 13%
    {Kernel::kUnfolded, true, {3.2e+03, 0.00286, 0.0118, 0.214, 0, 0.976, 0}},  // 26%
};
// clang-format on

}  // namespace onnxquant
