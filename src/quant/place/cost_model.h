// Which kernels a runtime runs for a node, and how much work each has. A cost table gives the time.
#pragma once

#include <span>

#include "fusions.h"
#include "onnxquant/quant/plan/kernel_costs.h"
#include "units.h"

namespace onnxquant {

/// The order in which a kernel needs its tensors' axes. Float and integer convolutions each have
/// their own, so every border between kinds costs a pass.
enum class Layout { kAny, kPlain, kConvolution };

/// A smaller gain than this share may be the cost model's error, and is not taken.
constexpr double kDoubt = 0.05;
/// Nobody waits for a graph that runs in less than this.
constexpr double kTinyNanoseconds = 400e3;

/// Whether only its harm is to keep a layer float: where size counts, and in a tiny graph, whose
/// time is too uncertain on a CPU that was not profiled.
bool wants_every_layer(double float_nanoseconds, const QuantOptions& options);

/// For one sample. Times are in nanoseconds, and are the mean over some CPUs.
class CostModel {
 public:
  CostModel(std::span<const Costs> cpus, const PlacementContext& given);

  double time(const Charge& charge) const;
  double time(const Bill& bill) const;

  Bill as_float(const Unit& unit) const;
  /// In its fastest form, on integers that another kernel has made.
  Bill as_integer(const Unit& unit) const;
  /// A scheme that is not static goes from floats to floats.
  Bill as_planned(const Unit& unit, const Scheme& scheme) const;
  /// As float, where its weights are inputs that a run may override.
  Bill with_loose_weights(const Unit& unit) const;
  /// What a float node takes on top when it reads dequantized integers, and when its channels are
  /// not in blocks.
  Charge surcharge_after_integers(const Unit& reader, const Value& value) const;
  Charge unblocked_surcharge(const Unit& unit) const;
  /// Of a kernel that passes once over a value.
  Charge pass(Kernel kernel, bool integer, const Value& value) const;
  /// Of the run itself, and of the nodes that compute no floats.
  Bill overhead() const;

  bool knows_sizes(const std::vector<Unit>& units) const;
  Rewrite fastest_form(const Layer& layer) const;

  static Layout layout(const Unit& unit);
  /// Whether, as float, it can work on blocks of channels.
  static bool is_blocked(const Unit& unit);
  /// Whether it is a Resize that is slow only with its channels first and not in blocks.
  static bool interpolates(const Unit& unit);

 private:
  double streamed_share(Arithmetic arithmetic) const;
  Charge product(const Layer& layer, Arithmetic arithmetic) const;
  Bill convolution(const Layer& layer, bool integer, Rewrite rewrite,
                   std::optional<Kernel> forced = {}) const;
  Bill integer_layer(const Layer& layer, Rewrite rewrite) const;
  Bill recurrence(Node& node, Arithmetic arithmetic) const;
  Bill attention(const Node& node) const;
  Bill other_operator(const Unit& unit, bool integer) const;

  std::span<const Costs> cpus_;
  const PlacementContext& given_;
  const Observations& seen_;
  std::vector<Fusion> fusions_;
  /// Of the layers that multiply.
  double all_weights_ = 0;
};

}  // namespace onnxquant
