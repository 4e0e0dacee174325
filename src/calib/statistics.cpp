#include "onnxquant/calib/statistics.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <utility>

#include "channels.h"
#include "onnxquant/compute/vector.h"
#include "onnxquant/support/parallel.h"

namespace onnxquant {
namespace {

/// More than any vocabulary. An axis that is longer holds no channels.
constexpr int64_t kMostChannels = 1 << 19;

void add_values(TensorStatistics& statistics, std::span<const float> values) {
  const compute::Summary summary = compute::summarize(values);
  // Adding 0 turns -0 into +0, so that it does not matter which of them came first.
  statistics.min = std::min(statistics.min, summary.min + 0.0F);
  statistics.max = std::max(statistics.max, summary.max + 0.0F);
  statistics.elements += std::ssize(values) - summary.non_finite;
  statistics.zeros += summary.zeros;
  statistics.non_finite += summary.non_finite;
  statistics.histogram.add(values);
}

/// A piece stays in the cache between the passes over it, and threads can share the pieces.
void add_in_pieces(TensorStatistics& statistics, std::span<const float> values) {
  constexpr int64_t kPiece = Histogram::kFewestCounted * Histogram::kWidestStride;
  const bool is_shared = available_threads() > 1 && std::ssize(values) > kPiece;
  std::mutex mutex;
  parallel_for(std::ssize(values), kPiece, [&](int64_t begin, int64_t end) {
    TensorStatistics piece;
    add_values(is_shared ? piece : statistics, values.subspan(begin, end - begin));
    const std::lock_guard lock(mutex);
    statistics.merge(piece);
  });
}

Tensor with_finite_values(const Tensor& tensor) {
  Tensor copy = tensor.clone();
  std::ranges::replace_if(
      copy.mutable_values<float>(), [](float value) { return !std::isfinite(value); }, 0.0F);
  return copy;
}

void give_up_channels(TensorStatistics& statistics) {
  statistics.channels_vary = true;
  statistics.channels.reset();
}

/// Makes room for such channels. False if there are others, or have been.
bool accept_channels(TensorStatistics& statistics, int axis, size_t count) {
  if (statistics.channels_vary) return false;
  if (!statistics.channels) statistics.channels = make_channels(axis, count);
  if (statistics.channels->axis != axis || statistics.channels->size() != count) {
    give_up_channels(statistics);
  }
  return !statistics.channels_vary;
}

}  // namespace

Range TensorStatistics::add(const Tensor& tensor, std::optional<int> channel_axis) {
  ++observations;
  if (tensor.size() == 0) {
    ++empties;
    return {};
  }
  const Tensor floats = tensor.cast(DataType::kFloat);
  const int64_t earlier_non_finite = non_finite;
  const Range earlier{std::exchange(min, HUGE_VALF), std::exchange(max, -HUGE_VALF)};
  add_in_pieces(*this, floats.values<float>());
  const Range own = span_of({min, max}, {});
  min = std::min(min, earlier.min);
  max = std::max(max, earlier.max);

  if (!channel_axis) return own;
  const int axis = *channel_axis;
  if (axis < -floats.rank() || axis >= floats.rank() || floats.dim(axis) > kMostChannels) {
    give_up_channels(*this);
  } else if (accept_channels(*this, axis, floats.dim(axis))) {
    const bool is_finite = non_finite == earlier_non_finite;
    add_to_channels(*channels, is_finite ? floats : with_finite_values(floats));
  }
  return own;
}

void TensorStatistics::merge(const TensorStatistics& other) {
  min = std::min(min, other.min);
  max = std::max(max, other.max);
  observations += other.observations;
  empties += other.empties;
  unavailable += other.unavailable;
  elements += other.elements;
  zeros += other.zeros;
  non_finite += other.non_finite;
  histogram.merge(other.histogram);
  if (other.channels_vary) give_up_channels(*this);
  if (other.channels && accept_channels(*this, other.channels->axis, other.channels->size())) {
    merge_channels(*channels, *other.channels);
  }
}

std::vector<Bin> TensorStatistics::bins() const {
  std::vector<Bin> all = histogram.bins();
  if (zeros > 0) {
    const auto positive = std::ranges::partition_point(all, [](Bin bin) { return bin.low < 0; });
    all.insert(positive, {0, 0, static_cast<double>(zeros)});
  }
  const Range extremes = range();
  for (Bin& bin : all) {
    bin.low = std::clamp(bin.low, extremes.min, extremes.max);
    bin.high = std::clamp(bin.high, extremes.min, extremes.max);
  }
  return all;
}

const TensorStatistics* Statistics::find(std::string_view name) const {
  const auto found = tensors.find(name);
  return found == tensors.end() ? nullptr : &found->second;
}

void Statistics::merge(const Statistics& other) {
  samples += other.samples;
  for (const auto& [name, tensor] : other.tensors) tensors[name].merge(tensor);
}

}  // namespace onnxquant
