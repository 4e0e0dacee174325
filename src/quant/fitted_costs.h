// Written by tools/bench/fit_costs.py. Each comment is that row's median error.
#pragma once

#include "cost_model.h"

namespace onnxquant {

// clang-format off
inline constexpr KernelCost kOnnxRuntimeAvx2[] = {
    {Kernel::kAdd, true, {1.49e+03, 0, 0, 0.122, 0, 0}},  // 3%
    {Kernel::kAveragePool, false, {1.53e+03, 0.0492, 0, 0, 0, 0}},  // 9%
    {Kernel::kAveragePool, true, {2.97e+03, 0.776, 0, 0, 0, 0}},  // 18%
    {Kernel::kConcat, false, {128, 0, 0, 0.107, 0, 0}},  // 8%
    {Kernel::kConcat, true, {1.67e+03, 0, 0, 0.0144, 0, 0}},  // 14%
    {Kernel::kConvert, false, {1.44e+03, 0, 0, 0.137, 0, 0}},  // 19%
    {Kernel::kConvert, true, {1.33e+03, 0, 0, 0.271, 0, 0}},  // 6%
    {Kernel::kDense, false, {1.87e+03, 0.0176, 0.384, 0, 0.0583, 0}},  // 5%
    {Kernel::kDense, true, {3.46e+03, 0.00944, 0, 0.169, 0, 0.949}},  // 4%
    {Kernel::kDepthwise, false, {1.19e+03, 0.0461, 0, 0, 0.342, 0}},  // 24%
    {Kernel::kDepthwise, true, {1.85e+03, 0.0486, 0, 0.145, 0.143, 0.59}},  // 7%
    {Kernel::kFewInputs, false, {120, 0.0174, 0.44, 0.0099, 3.95, 0}},  // 6%
    {Kernel::kGlobalPool, false, {1.68e+03, 0, 0.0801, 0, 0, 0}},  // 5%
    {Kernel::kGlobalPool, true, {2.71e+03, 0, 0.0244, 0, 0, 0}},  // 19%
    {Kernel::kLookup, true, {2.67e+03, 0, 0, 0.322, 0, 0}},  // 3%
    {Kernel::kMatrix, false, {1.94e+03, 0.0176, 0.0154, 0.0508, 0.0421, 0}},  // 5%
    {Kernel::kMatrix, true, {3.56e+03, 0.00877, 0.0844, 0.199, 0.00913, 0}},  // 3%
    {Kernel::kMaxPool, false, {1.58e+03, 0.0448, 0, 0, 0, 0}},  // 10%
    {Kernel::kMaxPool, true, {1.57e+03, 0.046, 0, 0, 0, 0}},  // 11%
    {Kernel::kMul, false, {2.25e+03, 0, 0, 0.182, 0, 0}},  // 4%
    {Kernel::kMul, true, {3.07e+03, 1.36e-12, 0, 0.226, 0, 0}},  // 1%
    {Kernel::kOddDepthwise, true, {3.88e+03, 0.0441, 0.124, 0, 0.0958, 1.77}},  // 16%
    {Kernel::kPointwise, false, {1.59e+03, 0.0178, 0.00607, 0, 0.0801, 0}},  // 5%
    {Kernel::kPointwise, true, {3.15e+03, 0.00918, 0, 0.0771, 0.0211, 4.2}},  // 6%
    {Kernel::kReorder, false, {727, 0, 0, 0.182, 0, 0}},  // 31%
    {Kernel::kReorder, true, {1.15e+03, 0, 0, 0.057, 0, 0}},  // 25%
    {Kernel::kResize, false, {0, 0, 0, 0.073, 0, 0}},  // 26%
    {Kernel::kResize, true, {3.74e+03, 0, 0, 0.864, 0, 0}},  // 18%
    {Kernel::kUnfolded, false, {3.52e+03, 0.0203, 0.622, 0, 0.169, 0.169}},  // 19%
    {Kernel::kUnfolded, true, {3.51e+03, 0.00984, 0, 0.476, 0, 1.09}},  // 20%
};

inline constexpr KernelCost kOnnxRuntimeVnni[] = {
    {Kernel::kAdd, true, {3.48e+03, 0, 0, 0.112, 0, 0}},  // 7%
    {Kernel::kAveragePool, false, {1.73e+03, 0.0274, 0, 0, 0, 0}},  // 8%
    {Kernel::kAveragePool, true, {1.14e+03, 0.961, 0, 0, 0, 0}},  // 4%
    {Kernel::kConcat, false, {264, 0, 0, 0.0895, 0, 0}},  // 8%
    {Kernel::kConcat, true, {1.61e+03, 0, 0, 0.0114, 0, 0}},  // 23%
    {Kernel::kConvert, false, {1.8e+03, 0, 0, 0.129, 0, 0}},  // 13%
    {Kernel::kConvert, true, {1.52e+03, 0, 0, 0.0828, 0, 0}},  // 17%
    {Kernel::kDense, false, {4.47e+03, 0.00881, 0.613, 0.0767, 0.0487, 0}},  // 8%
    {Kernel::kDense, true, {4.03e+03, 0.00255, 0, 0.0302, 0.00322, 1.36}},  // 8%
    {Kernel::kDepthwise, false, {2.27e+03, 0.0101, 0.0223, 0.142, 0.521, 0}},  // 13%
    {Kernel::kDepthwise, true, {2.98e+03, 0.000751, 0.0645, 0.159, 0.417, 1.19}},  // 3%
    {Kernel::kFewInputs, false, {0, 0.00955, 0.366, 0, 1.36, 0.0884}},  // 6%
    {Kernel::kGlobalPool, false, {1.83e+03, 0, 0.0417, 0, 0, 0}},  // 0%
    {Kernel::kGlobalPool, true, {3.09e+03, 0, 0.0241, 0, 0, 0}},  // 8%
    {Kernel::kLookup, true, {1.83e+03, 0, 0, 0.288, 0, 0}},  // 3%
    {Kernel::kMatrix, false, {1.78e+03, 0.00847, 0.0417, 0.0304, 0.0442, 0}},  // 6%
    {Kernel::kMatrix, true, {3.38e+03, 0.00192, 0.0552, 0.235, 0.0168, 0}},  // 5%
    {Kernel::kMaxPool, false, {1.7e+03, 0.0293, 0, 0, 0, 0}},  // 4%
    {Kernel::kMaxPool, true, {1.62e+03, 0.0374, 0, 0, 0, 0}},  // 18%
    {Kernel::kMul, false, {2.38e+03, 0, 0, 0.171, 0, 0}},  // 13%
    {Kernel::kMul, true, {3.06e+03, 0, 0, 0.245, 0, 0}},  // 8%
    {Kernel::kOddDepthwise, true, {4.14e+03, 0.0201, 0.101, 0.278, 0.0822, 2.42}},  // 12%
    {Kernel::kPointwise, false, {1.71e+03, 0.00898, 0.0304, 0, 0.00277, 1.39}},  // 9%
    {Kernel::kPointwise, true, {3.01e+03, 0.00265, 0, 0.00334, 0, 2.85}},  // 15%
    {Kernel::kReorder, false, {1.04e+03, 0, 0, 0.114, 0, 0}},  // 25%
    {Kernel::kReorder, true, {1.35e+03, 0, 0, 0.0511, 0, 0}},  // 22%
    {Kernel::kResize, false, {0, 0, 0, 0.0841, 0, 0}},  // 36%
    {Kernel::kResize, true, {3.87e+03, 0, 0, 0.793, 0, 0}},  // 9%
    {Kernel::kUnfolded, false, {2.79e+03, 0.0146, 0.718, 0, 0.0887, 0.256}},  // 26%
    {Kernel::kUnfolded, true, {4.55e+03, 0.00321, 0.0361, 0.273, 0.107, 1.81}},  // 29%
};

inline constexpr KernelCost kOpenVinoAvx2[] = {
    {Kernel::kDense, false, {0, 0.0156, 0, 0.408, 0.0782, 0}},  // 10%
    {Kernel::kDense, true, {409, 0.00824, 0, 0.339, 0.0312, 0}},  // 11%
    {Kernel::kDepthwise, false, {0, 0.0115, 0, 0, 0, 0.0174}},  // 70%
    {Kernel::kDepthwise, true, {0, 0.0504, 0.0263, 0.0716, 1.32, 0}},  // 17%
    {Kernel::kFewInputs, false, {2.56e+03, 0.0158, 0, 0.128, 2.16, 0.00925}},  // 9%
    {Kernel::kMatrix, false, {89, 0.00312, 0, 0, 0.00192, 0}},  // 71%
    {Kernel::kMatrix, true, {0, 0.0197, 0, 0.482, 0, 0}},  // 27%
    {Kernel::kOddDepthwise, true, {309, 0.018, 0.101, 0.101, 0, 0.356}},  // 34%
    {Kernel::kPointwise, false, {0, 0.002, 0, 0.208, 0.969, 0}},  // 55%
    {Kernel::kPointwise, true, {0, 0.0114, 0, 0.0372, 0, 0}},  // 22%
    {Kernel::kUnfolded, false, {0, 0.0142, 0, 0, 0, 0.00498}},  // 27%
    {Kernel::kUnfolded, true, {0, 0.00196, 0, 0.549, 0, 0.25}},  // 47%
};

inline constexpr KernelCost kOpenVinoVnni[] = {
    {Kernel::kDense, false, {0, 0.00927, 0.055, 0.0992, 0.0296, 0.214}},  // 6%
    {Kernel::kDense, true, {493, 0.00282, 0, 0.0882, 0.0261, 0.0829}},  // 8%
    {Kernel::kDepthwise, false, {26.2, 0.00574, 0.023, 0, 0, 0.00658}},  // 57%
    {Kernel::kDepthwise, true, {0, 0.00801, 0.0296, 0, 0.314, 0.14}},  // 40%
    {Kernel::kFewInputs, false, {2.42e+03, 0.00873, 0.0775, 0.0493, 0, 0.0855}},  // 8%
    {Kernel::kMatrix, false, {148, 0.00194, 0, 0.00298, 0.000349, 0}},  // 58%
    {Kernel::kMatrix, true, {343, 0.00273, 0.0128, 0, 0.00807, 0}},  // 20%
    {Kernel::kOddDepthwise, true, {404, 0.00295, 0.0133, 0.0497, 0, 0.0107}},  // 48%
    {Kernel::kPointwise, false, {0, 0.00443, 0, 0, 0.339, 0}},  // 51%
    {Kernel::kPointwise, true, {0, 0.00281, 0, 0.091, 0, 0.0799}},  // 30%
    {Kernel::kUnfolded, false, {0, 0.00741, 0, 0.114, 0.0717, 0}},  // 23%
    {Kernel::kUnfolded, true, {0, 0.00251, 0.0178, 0.158, 0, 0.104}},  // 19%
};
// clang-format on

}  // namespace onnxquant
