// How long a target's kernels take, in nanoseconds on one thread, by a linear fit to measurements.
#pragma once

#include <array>
#include <span>

#include "onnxquant/quant/plan/kernel_costs.h"
#include "units.h"

namespace onnxquant {

/// The order in which a kernel needs its tensors' axes. Float and integer convolutions each have
/// their own, so every border between kinds costs a pass.
enum class Layout { kAny, kPlain, kConvolution };

/// The mean over some of a target's CPUs, for one sample.
class CostModel {
 public:
  CostModel(std::span<const CostTable> tables, const PlacementContext& given);

  double float_time(const Unit& unit) const;
  /// What it takes on top of that when its channels are not in blocks.
  double unblocked_surcharge(const Unit& unit) const;
  /// In its fastest form.
  double integer_time(const Unit& unit) const;
  Rewrite fastest_form(const Layer& layer) const;
  /// Of a kernel that passes once over a value.
  double pass_time(Kernel kernel, bool integer, const Value& value) const;

  static Layout layout(const Unit& unit);
  /// Whether, as float, it can work on blocks of channels.
  static bool is_blocked(const Unit& unit);

 private:
  double time(Kernel kernel, bool integer, const Work& work) const;
  double layer_time(const Layer& layer, bool integer, Rewrite rewrite) const;
  double operator_time(const Unit& unit, bool integer) const;

  const Observations& seen_;
  std::span<const Rewrite> rewrites_;
  std::array<std::array<Work, 2>, static_cast<size_t>(Kernel::kReorder) + 1> rates_;
};

}  // namespace onnxquant
