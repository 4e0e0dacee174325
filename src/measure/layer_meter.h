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

/// Measures every segment on one sample. It watches the float run, and then the quantized one, and
/// holds a tensor only while a segment waits for it.
class LayerMeter : public Observer {
 public:
  /// `values_kept` bounds each measurement's input_values.
  LayerMeter(const std::vector<Segment>& segments, size_t values_kept);

  void switch_to_quantized_run();
  const std::vector<LayerMeasurement>& measurements() const { return measurements_; }

  bool wants(const Value& value) const override;
  void on_value(const Value& value, Tensor& tensor) override;

 private:
  using Tensors = std::map<ValueId, Datum>;

  void measure_alone(size_t index, const Tensor& expected);
  void record_input(const Tensor& input, LayerMeasurement& measurement) const;

  const std::vector<Segment>& segments_;
  size_t values_kept_;
  bool in_float_run_ = true;
  /// From a value of the model that is running to the segments that read it or end at it.
  std::multimap<ValueId, size_t> readers_;
  std::multimap<ValueId, size_t> makers_;
  /// For each segment: its inputs so far, and a thinned copy of its float output.
  std::vector<Tensors> waiting_;
  std::vector<std::vector<float>> expected_;
  std::vector<LayerMeasurement> measurements_;
};

/// The worst first.
std::vector<LayerError> rank_layers(const std::vector<Segment>& segments,
                                    const std::vector<LayerMeasurement>& measurements);

}  // namespace onnxquant
