// Written by tools/bench/fit_costs.py. Each comment is that row's median error.
#pragma once

#include "onnxquant/quant/plan/kernel_costs.h"

namespace onnxquant {

// clang-format off
inline constexpr KernelCost kOpenVinoAvx2[] = {
    {Kernel::kAveragePool, false, {731, 0.0273, 0, 0, 0, 0, 0}},  // 8%
    {Kernel::kConcat, false, {319, 0, 0, 0.0833, 0, 0, 0}},  // 4%
    {Kernel::kDense, false, {0, 0.0181, 0.265, 0, 0, 0, 0.783}},  // 6%
    {Kernel::kDense, true, {1.83e+03, 0.00902, 0, 0.188, 0.00789, 0, 16.1}},  // 4%
    {Kernel::kDepthwise, false, {41.6, 0.0308, 0.065, 0, 0.69, 0, 0.024}},  // 15%
    {Kernel::kDepthwise, true, {1.64e+03, 0.0398, 0.0301, 0.149, 0.391, 0, 0.0344}},  // 8%
    {Kernel::kFewInputs, false, {0, 0.0197, 0, 0.0689, 0, 0.277, 0}},  // 11%
    {Kernel::kFewInputs, true, {1.04e+04, 0.00983, 0.0173, 0.153, 0, 0, 0}},  // 6%
    {Kernel::kGlobalPool, false, {680, 0, 0.079, 0, 0, 0, 0}},  // 5%
    {Kernel::kMatrix, false, {0, 0.0149, 0, 0, 0.0547, 0, 0.756}},  // 21%
    {Kernel::kMatrix, true, {3.83e+03, 0.019, 0.467, 0.73, 0.106, 0, 0}},  // 10%
    {Kernel::kMaxPool, false, {723, 0.0291, 0, 0, 0, 0, 0}},  // 4%
    {Kernel::kMul, false, {425, 0, 0, 0.141, 0, 0, 0}},  // 8%
    {Kernel::kOddDepthwise, true, {2.17e+03, 0.0492, 0.0566, 0.000795, 0, 0.226, 0}},  // 17%
    {Kernel::kPointwise, false, {344, 0.019, 0.0265, 0, 0.0231, 0.64, 0.00612}},  // 7%
    {Kernel::kPointwise, true, {0, 0.00664, 0, 0.198, 0.214, 0, 0.017}},  // 10%
    {Kernel::kResize, false, {0, 0, 0, 0.0659, 0, 0, 0}},  // 9%
    {Kernel::kUnfolded, false, {0, 0.0164, 0, 0.34, 0.571, 0.0137, 0.443}},  // 25%
    {Kernel::kUnfolded, true, {1.39e+03, 0.00454, 0.0238, 0.429, 0.706, 0.117, 0}},  // 26%
};

inline constexpr KernelCost kOpenVinoVnni[] = {
    {Kernel::kAveragePool, false, {775, 0.0234, 0, 0, 0, 0, 0}},  // 14%
    {Kernel::kConcat, false, {1.38e+03, 0, 0, 0.0721, 0, 0, 0}},  // 7%
    {Kernel::kDense, false, {726, 0.00867, 0.367, 0.104, 0.0274, 0, 0.165}},  // 10%
    {Kernel::kDense, true, {932, 0.00255, 0, 0.0794, 0.0347, 0.482, 0}},  // 11%
    {Kernel::kDepthwise, false, {979, 0.00324, 0.0356, 0.106, 0.77, 0.197, 0.0197}},  // 14%
    {Kernel::kDepthwise, true, {1.21e+03, 0.0141, 0.014, 0.0837, 0.483, 0.0594, 0.000688}},  // 17%
    {Kernel::kFewInputs, false, {7.67e+03, 0.00838, 0, 0.131, 0, 0.0958, 0}},  // 6%
    {Kernel::kFewInputs, true, {3.75e+03, 0.00229, 0, 0.128, 5.02, 0, 0.175}},  // 7%
    {Kernel::kGlobalPool, false, {807, 0, 0.0478, 0, 0, 0, 0}},  // 7%
    {Kernel::kMatrix, false, {72.9, 0.00391, 0, 0, 0.0144, 0, 0.782}},  // 50%
    {Kernel::kMatrix, true, {769, 0.00157, 0.0718, 0.15, 0.0111, 0, 0}},  // 20%
    {Kernel::kMaxPool, false, {791, 0.0221, 0, 0, 0, 0, 0}},  // 10%
    {Kernel::kMul, false, {492, 0, 0, 0.125, 0, 0, 0}},  // 7%
    {Kernel::kOddDepthwise, true, {279, 0.00535, 0, 0.193, 1.12, 0.246, 0}},  // 27%
    {Kernel::kPointwise, false, {0, 0.00737, 0.0934, 0.109, 0.0715, 0.23, 0.00829}},  // 13%
    {Kernel::kPointwise, true, {1.03e+03, 0.0026, 0.0111, 0.0745, 0.0124, 0.769, 0}},  // 11%
    {Kernel::kResize, false, {0, 0, 0, 0.0702, 0, 0, 0}},  // 17%
    {Kernel::kUnfolded, false, {111, 0.00718, 0, 0.214, 0, 0.0305, 0.371}},  // 39%
    {Kernel::kUnfolded, true, {1.1e+03, 0.00211, 0.0147, 0.119, 0.0215, 0.199, 0}},  // 11%
};
// clang-format on

}  // namespace onnxquant
