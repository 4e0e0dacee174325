#include "layer_meter.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

constexpr size_t kOutputValuesKept = 8192;
constexpr size_t kHistogramBins = 96;

/// The same places for tensors of one size. They are scattered, since a stride could follow one
/// channel or one column.
std::vector<float> thinned(const Tensor& tensor, size_t most) {
  if (!is_floating(tensor.type())) return {};
  const Tensor floats = tensor.cast(DataType::kFloat);
  const std::span<const float> values = floats.values<float>();
  if (values.size() <= most) return {values.begin(), values.end()};
  std::mt19937_64 random(values.size());
  std::vector<float> kept(most);
  for (float& value : kept) value = values[random() % values.size()];
  return kept;
}

void widen(std::optional<Range>& range, Range other) {
  range = range ? span_of(*range, other) : other;
}

std::optional<Range> range_of_quantizer(const Node* quantize) {
  const Tensor* scale = quantize ? quantize->constant_input(1) : nullptr;
  if (!scale || scale->size() != 1) return std::nullopt;
  const Tensor* zero_point = quantize->constant_input(2);
  const DataType type = zero_point ? zero_point->type() : DataType::kUint8;
  if (!is_integer(type)) return std::nullopt;
  const double levels = std::exp2(bit_width(type));
  const bool is_signed = type == DataType::kInt8 || type == DataType::kInt16;
  const double lowest = (is_signed ? -levels / 2 : 0) - (zero_point ? zero_point->to_double() : 0);
  return Range{static_cast<float>(lowest * scale->to_double()),
               static_cast<float>((lowest + levels - 1) * scale->to_double())};
}

HistogramPicture histogram_of(const LayerMeasurement& measurement, Range chosen) {
  HistogramPicture picture{*measurement.observed, chosen, std::vector<double>(kHistogramBins)};
  const double width = static_cast<double>(picture.observed.max) - picture.observed.min;
  for (const double value : measurement.input_values) {
    if (!std::isfinite(value)) continue;
    const double place = width > 0 ? (value - picture.observed.min) / width : 0;
    ++picture.counts[std::min(static_cast<size_t>(place * kHistogramBins), kHistogramBins - 1)];
  }
  return picture;
}

}  // namespace

void LayerMeasurement::merge(const LayerMeasurement& other) {
  local += other.local;
  cumulative += other.cumulative;
  if (other.observed) widen(observed, *other.observed);
  input_values.insert(input_values.end(), other.input_values.begin(), other.input_values.end());
}

LayerMeter::LayerMeter(const std::vector<Segment>& segments, size_t values_kept)
    : segments_(segments),
      values_kept_(values_kept),
      waiting_(segments.size()),
      expected_(segments.size()),
      measurements_(segments.size()) {
  for (size_t index = 0; index < segments.size(); ++index) {
    for (const SharedValue& input : segments[index].inputs) {
      readers_.emplace(input.reference->id(), index);
    }
    makers_.emplace(segments[index].output.reference->id(), index);
  }
}

void LayerMeter::switch_to_quantized_run() {
  in_float_run_ = false;
  waiting_.clear();
  readers_.clear();
  makers_.clear();
  for (size_t index = 0; index < segments_.size(); ++index) {
    makers_.emplace(segments_[index].output.quantized->id(), index);
  }
}

bool LayerMeter::wants(const Value& value) const {
  return readers_.contains(value.id()) || makers_.contains(value.id());
}

void LayerMeter::on_value(const Value& value, Tensor& tensor) {
  for (auto [entry, end] = makers_.equal_range(value.id()); entry != end; ++entry) {
    const size_t index = entry->second;
    if (in_float_run_) {
      measure_alone(index, tensor);
      // In a loop, the last trip stands for the others.
      expected_[index] = thinned(tensor, kOutputValuesKept);
    } else if (const std::vector<float> actual = thinned(tensor, kOutputValuesKept);
               actual.size() == expected_[index].size()) {
      measurements_[index].cumulative = {};
      measurements_[index].cumulative.add(expected_[index], actual);
    }
  }
  for (auto [entry, end] = readers_.equal_range(value.id()); entry != end; ++entry) {
    for (const SharedValue& input : segments_[entry->second].inputs) {
      if (input.reference == &value) waiting_[entry->second][input.quantized->id()] = tensor;
    }
  }
}

void LayerMeter::measure_alone(size_t index, const Tensor& expected) {
  const Segment& segment = segments_[index];
  // A body's next trip needs what it captured again.
  const bool in_body = segment.layer->graph().parent() != nullptr;
  Tensors known = in_body ? waiting_[index] : std::exchange(waiting_[index], {});
  try {
    for (const Node* node : segment.nodes) {
      std::vector<Datum> inputs;
      for (const Value* input : node->inputs()) {
        inputs.push_back(!input              ? Datum()
                         : input->constant() ? *input->constant()
                                             : known[input->id()]);
      }
      if (node == segment.input_quantizer) record_input(inputs[0].tensor(), measurements_[index]);
      const std::vector<Datum> outputs = run_node(*node, std::move(inputs));
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (node->output(i)) known[node->output(i)->id()] = outputs[i];
      }
    }
    measurements_[index].local.add(expected, known[segment.output.quantized->id()].tensor());
  } catch (const Error&) {
    // Another tool may have given a shared name to a different tensor.
    ++measurements_[index].local.mismatches;
  }
}

void LayerMeter::record_input(const Tensor& input, LayerMeasurement& measurement) const {
  const Tensor floats = input.cast(DataType::kFloat);
  Range range{HUGE_VALF, -HUGE_VALF};
  for (const float value : floats.values<float>()) {
    if (std::isfinite(value)) range = {std::min(range.min, value), std::max(range.max, value)};
  }
  if (range.min <= range.max) widen(measurement.observed, range);
  measurement.input_values = thinned(floats, values_kept_);
}

std::vector<LayerError> rank_layers(const std::vector<Segment>& segments,
                                    const std::vector<LayerMeasurement>& measurements) {
  std::vector<LayerError> layers;
  for (size_t index = 0; index < segments.size(); ++index) {
    const Segment& segment = segments[index];
    const LayerMeasurement& measurement = measurements[index];
    if (!measurement.local.sqnr_db()) continue;
    const Node& layer = *segment.layer;
    LayerError& error = layers.emplace_back();
    error.node = layer.name.empty() ? segment.output.reference->name() : layer.name;
    error.op_type = layer.op_type;
    error.position = static_cast<int64_t>(layers.size()) - 1;
    error.local_sqnr_db = *measurement.local.sqnr_db();
    error.cumulative_sqnr_db = measurement.cumulative.sqnr_db();
    if (!segment.inputs.empty()) error.input = segment.inputs[0].reference->name();
    error.input_range = range_of_quantizer(segment.input_quantizer);
    if (error.input_range && measurement.observed) {
      error.histogram = histogram_of(measurement, *error.input_range);
    }
  }
  std::ranges::stable_sort(layers, {}, &LayerError::local_sqnr_db);
  return layers;
}

}  // namespace onnxquant
