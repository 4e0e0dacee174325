// Internal header: not installed, and free to change.
#pragma once

#include <span>

namespace onnxquant {

enum class Kernel {
  kPointwise,
  kDense,
  kFewInputs,
  kDepthwise,
  kOddDepthwise,
  /// A convolution that copies its windows out and multiplies matrices, group by group.
  kUnfolded,
  kMatrix,
  kAdd,
  kMul,
  kLookup,
  kMaxPool,
  kAveragePool,
  kGlobalPool,
  kConcat,
  kResize,
  /// As integer, QuantizeLinear; as float, DequantizeLinear.
  kConvert,
  /// A change of layout.
  kReorder,
};

/// Amounts of work, or the time for one of each.
struct Work {
  double calls = 1;
  double products = 0;
  double inputs = 0;
  double outputs = 0;
  double weights = 0;
  double windows = 0;
  /// The bytes of a layer's input and output beyond what a core's own cache holds.
  double spilled = 0;
};

struct KernelCost {
  Kernel kernel;
  bool integer;
  Work rates;
};

/// What each kernel takes on one kind of CPU.
using CostTable = std::span<const KernelCost>;

}  // namespace onnxquant
