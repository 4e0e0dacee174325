// Internal header: not installed, and free to change.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "onnxquant/ir/data_type.h"
#include "onnxquant/quant/options.h"

namespace onnxquant {

/// Which neighbouring products a kernel adds in 16 bits, where they can saturate. A kernel walks
/// one output channel's weights tap by tap, and within a tap by input channel.
enum class Pairing {
  kNone,
  /// Weights 2i and 2i + 1 of the whole walk.
  kContinuous,
  /// The same, starting afresh at each tap.
  kPerTap,
};

struct KernelCost;
/// What each kernel takes on one kind of CPU.
struct CostTable {
  const KernelCost* rows;
  size_t size;
};

/// What one runtime makes of a QDQ model.
struct Target {
  std::string_view name;
  /// The first of each is the default.
  std::vector<DataType> activation_types;
  std::vector<DataType> weight_types;
  /// Whether every zero point must be 0.
  bool symmetric = false;
  /// kInt32 at input scale x weight scale, or kFloat.
  DataType bias_type = DataType::kFloat;
  Pairing pairing = Pairing::kNone;
  /// The operators that it runs as integer when they stand between pairs.
  std::vector<std::string_view> integer_operators;
  /// Whether a convolution runs as integer only if its output is quantized at once. Such a runtime
  /// also quantizes any float layer that it finds between two pairs.
  bool needs_output_pair = false;
  /// Whether an Add fuses into the convolution that makes one of its inputs, so that only the other
  /// input takes a pair.
  bool fuses_residual_add = false;
  /// Whether it runs HardSigmoid as a kernel of its own, but fuses the same in Add, Clip and Mul.
  bool has_slow_hard_sigmoid = false;
  /// Whether it runs DynamicQuantizeLinear and the integer operators that follow it.
  bool runs_dynamic = false;
  /// Whether it loads int8 constants that no DequantizeLinear reads, as LayerMode::kWeightsOnly
  /// has.
  bool loads_stored_weights = true;
  /// Whether it computes in 16-bit floats. If not, a half-precision model is widened.
  bool computes_in_half = false;
  /// One for each kind of CPU. Without any, every layer is taken to gain.
  std::vector<CostTable> costs;

  bool runs_as_integer(std::string_view op_type) const;
};

std::span<const Target> all_targets();

/// The target that the options name. Throws UsageError if there is none, or if it cannot load the
/// types that they ask for.
const Target& target_for(const QuantOptions& options);

}  // namespace onnxquant
