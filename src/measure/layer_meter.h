#pragma once

#include <map>
#include <optional>
#include <vector>

#include "onnxquant/measure/comparison.h"
#include "onnxquant/measure/trace.h"
#include "segments.h"

namespace onnxquant {

/// What has been seen of one segment, over one sample or many.
struct LayerMeasurement {
  ErrorEnergy local;
  ErrorEnergy cumulative;
  /// Of the tensor that the layer's QuantizeLinear reads: its extremes, and a thinned copy.
  std::optional<Range> observed;
  std::vector<float> input_values;

  void merge(const LayerMeasurement& other);
};

/// Watches one run of the float model, and runs each segment on that model's tensors. It holds a
/// tensor only while a segment waits for it.
class SegmentRunner : public Observer {
 public:
  explicit SegmentRunner(std::span<const Segment> segments);

  bool wants(const Value& value) const override;
  void on_value(const Value& value, Tensor& tensor) override;

 private:
  using Tensors = std::map<ValueId, Datum>;

  /// `input` is what the layer's QuantizeLinear read, if it has one. A segment that cannot be run
  /// gives an undefined tensor.
  virtual void on_segment(size_t index, Tensor& exact, const Tensor& quantized,
                          const Tensor& input) = 0;
  void run_segment(size_t index, Tensor& exact);

  std::span<const Segment> segments_;
  /// From a value to the segments that read it, or end at it.
  std::multimap<ValueId, size_t> readers_;
  std::multimap<ValueId, size_t> makers_;
  /// For each segment, its inputs so far.
  std::vector<Tensors> waiting_;
};

/// Measures every segment on one sample. It watches the float run, and then the quantized one.
class LayerMeter : public SegmentRunner {
 public:
  /// `values_kept` bounds each measurement's input_values.
  LayerMeter(std::span<const Segment> segments, size_t values_kept);

  void switch_to_quantized_run() { in_float_run_ = false; }
  const std::vector<LayerMeasurement>& measurements() const { return measurements_; }

  bool wants(const Value& value) const override;
  void on_value(const Value& value, Tensor& tensor) override;

 private:
  void on_segment(size_t index, Tensor& exact, const Tensor& quantized,
                  const Tensor& input) override;

  size_t values_kept_;
  bool in_float_run_ = true;
  /// From a value of the quantized model to the segments that end at it.
  std::multimap<ValueId, size_t> ends_;
  /// For each segment, a thinned copy of its float output.
  std::vector<std::vector<float>> expected_;
  std::vector<LayerMeasurement> measurements_;
};

/// The measurement must have a local SQNR.
LayerError describe_layer(const Segment& segment, const LayerMeasurement& measurement);

}  // namespace onnxquant
