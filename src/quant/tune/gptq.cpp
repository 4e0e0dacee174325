// GPTQ (Frantar and others, 2022). A layer's inputs are correlated, so the rounding error of one
// weight can be cancelled by nudging those that are not rounded yet. This file measures and factors
// the covariances; numbers/weights.cpp rounds by them.
#include "gptq.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "bias_correction.h"
#include "channel_scaling.h"
#include "onnxquant/compute/gemm.h"
#include "onnxquant/exec/executor.h"
#include "onnxquant/ops/window.h"
#include "onnxquant/support/parallel.h"
#include "onnxquant/support/progress.h"

namespace onnxquant {
namespace {

constexpr double kRowsPerWeight = 12;
constexpr int64_t kMostTaps = 1024;
constexpr int64_t kPadding = -1;

/// The inputs that a layer multiplies at some of its positions: input channel c of row r at tap t
/// is at offsets[t * rows + r] + c * channel_stride, unless that offset is kPadding.
struct Rows {
  int64_t count = 0;
  int64_t channel_stride = 1;
  std::vector<int64_t> offsets;
};

/// The `index`th of a sequence that covers [0, count) evenly, and falls into no image's period.
int64_t scattered(int64_t index, int64_t count) {
  const double turns = static_cast<double>(index) * (std::numbers::phi - 1);
  return std::min(static_cast<int64_t>((turns - std::floor(turns)) * count), count - 1);
}

/// Takes all positions if no more are wanted, and otherwise continues the sequence at `first`.
std::vector<int64_t> pick(int64_t positions, int64_t wanted, int64_t first) {
  std::vector<int64_t> picked(std::min(positions, wanted));
  for (int64_t i = 0; i < std::ssize(picked); ++i) {
    picked[i] = positions <= wanted ? i : scattered(first + i, positions);
  }
  std::ranges::sort(picked);
  return picked;
}

Rows matrix_rows(const Layer& layer, const Tensor& input, int64_t wanted, int64_t first) {
  Rows rows{.offsets = pick(input.size() / layer.input_channels, wanted, first)};
  rows.count = std::ssize(rows.offsets);
  for (int64_t& offset : rows.offsets) offset *= layer.input_channels;
  return rows;
}

Rows window_rows(const Layer& layer, const Tensor& input, int64_t wanted, int64_t first) {
  const Window window = sliding_window(layer.node->attributes, spatial_dims(input.shape()),
                                       spatial_dims(layer.weight->constant()->shape()));
  const int64_t outputs = element_count(window.output);
  const std::vector<int64_t> picked = pick(input.dim(0) * outputs, wanted, first);
  Rows rows{.count = std::ssize(picked), .channel_stride = element_count(window.input)};
  for (int64_t tap = 0; tap < layer.taps; ++tap) {
    for (const int64_t position : picked) {
      int64_t offset = position / outputs * layer.input_channels * rows.channel_stride;
      int64_t taps_left = tap;
      int64_t outputs_left = position % outputs;
      int64_t stride = 1;
      for (int axis = std::ssize(window.input) - 1; axis >= 0 && offset != kPadding; --axis) {
        const int64_t at = outputs_left % window.output[axis] * window.strides[axis] +
                           taps_left % window.kernel[axis] * window.dilations[axis] -
                           window.pads_before[axis];
        offset = at < 0 || at >= window.input[axis] ? kPadding : offset + at * stride;
        outputs_left /= window.output[axis];
        taps_left /= window.kernel[axis];
        stride *= window.input[axis];
      }
      rows.offsets.push_back(offset);
    }
  }
  return rows;
}

/// Sets the diagonal of a covariance a little above the inputs' powers. Few rows show correlations
/// that are not there; and an input that was quiet in them, whose weight looks free to move, may be
/// as loud as the others one day.
void damp(std::span<float> matrix, std::span<const double> powers, int64_t rows) {
  constexpr double kLeastDoubt = 0.01;
  constexpr double kDoubtPerRow = 0.5;
  const int64_t size = std::ssize(powers);
  std::vector<double> sorted(powers.begin(), powers.end());
  std::ranges::sort(sorted);
  const double loud = sorted[size * 9 / 10];
  const double doubt = kLeastDoubt + kDoubtPerRow * size / std::max<int64_t>(rows, 1);
  for (int64_t k = 0; k < size; ++k) {
    matrix[k * size + k] = static_cast<float>(powers[k] + doubt * (powers[k] + loud) / 2);
  }
}

/// Turns a covariance H into the U of H = U D U', with U[j][k] stored at [k][j] for j < k. The
/// rounding errors e then cost the sum of D[k] (e[k] + the sum of U[j][k] e[j])^2, one term for
/// each weight to make small in turn. False if H is not positive definite.
bool factorize(std::span<float> matrix, int64_t size) {
  for (int64_t k = size - 1; k >= 0; --k) {
    float* row = &matrix[k * size];
    const float pivot = row[k];
    if (!(pivot > 0) || !std::isfinite(pivot)) return false;
    for (int64_t i = 0; i < k; ++i) {
      const float share = row[i] / pivot;
      float* other = &matrix[i * size];
      for (int64_t j = 0; j <= i; ++j) other[j] -= share * row[j];
    }
    for (int64_t j = 0; j < k; ++j) row[j] /= pivot;
  }
  return true;
}

/// Sums the products of one layer's inputs, in the blocks that will hold its gptq.
class Covariances {
 public:
  Covariances(const Layer& layer, const ChannelStatistics& seen, InputMoments& moments,
              int64_t block_size, int64_t observations)
      : layer_(layer), seen_(seen), moments_(moments) {
    const int64_t inputs = layer.input_channels / layer.groups;
    const int64_t count = std::clamp<int64_t>(inputs * layer.taps / block_size, 1, inputs);
    std::vector<GptqBlock> blocks;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t first = i * inputs / count;
      const int64_t width = (i + 1) * inputs / count - first;
      blocks.push_back({first, width, std::vector<float>(width * layer.taps * width * layer.taps)});
    }
    moments.gptq.assign(layer.groups, blocks);
    rows_per_observation_ =
        std::lround(kRowsPerWeight * (blocks[0].inputs * layer.taps + 16)) / observations + 1;
  }

  void add(const Tensor& tensor) {
    if (tensor.size() == 0 || tensor.dim(layer_.input_axis) != layer_.input_channels) return;
    const Tensor input = tensor.cast(DataType::kFloat);
    const Rows rows = (layer_.kind == Layer::Kind::kConv ? window_rows : matrix_rows)(
        layer_, input, rows_per_observation_, rows_);
    if (rows.count == 0) return;
    rows_ += rows.count;
    for_each_block([&](int64_t first_channel, GptqBlock& block) {
      const int64_t size = block.inputs * layer_.taps;
      std::vector<float> centred(size * rows.count);
      for (int64_t k = 0; k < size; ++k) {
        const int64_t channel = first_channel + k % block.inputs;
        const float* plane = input.data<float>() + channel * rows.channel_stride;
        const int64_t* offsets = &rows.offsets[k / block.inputs * rows.count];
        const float mean = mean_of(channel);
        for (int64_t row = 0; row < rows.count; ++row) {
          const float value = offsets[row] == kPadding ? 0 : plane[offsets[row]];
          centred[k * rows.count + row] = std::isfinite(value) ? value - mean : 0;
        }
      }
      compute::gemm(size, size, rows.count, {centred.data(), rows.count},
                    {centred.data(), rows.count, true}, block.shares.data(), size, true);
    });
  }

  void finish() {
    for_each_block([&](int64_t first_channel, GptqBlock& block) {
      const int64_t size = block.inputs * layer_.taps;
      std::vector<double> powers(size);
      for (int64_t k = 0; k < size; ++k) {
        const double expected = variance_of(seen_, first_channel + k % block.inputs) * rows_;
        powers[k] = std::max<double>(block.shares[k * size + k], expected);
      }
      damp(block.shares, powers, rows_);
      if (!factorize(block.shares, size)) std::ranges::fill(block.shares, 0);
    });
  }

 private:
  /// Where the bias is corrected, only what varies is left to cancel.
  float mean_of(int64_t channel) const {
    return moments_.means.empty() ? 0 : moments_.means[channel];
  }

  void for_each_block(FunctionRef<void(int64_t, GptqBlock&)> visit) const {
    constexpr int64_t kSharesPerTask = 1 << 14;
    const std::vector<GptqBlock>& blocks = moments_.gptq[0];
    const int64_t count = std::ssize(blocks);
    const int64_t grain = kSharesPerTask / std::ssize(blocks[0].shares) + 1;
    parallel_for(layer_.groups * count, grain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        GptqBlock& block = moments_.gptq[i / count][i % count];
        visit(i / count * (layer_.input_channels / layer_.groups) + block.first_input, block);
      }
    });
  }

  Layer layer_;
  const ChannelStatistics& seen_;
  InputMoments& moments_;
  int64_t rows_per_observation_ = 1;
  int64_t rows_ = 0;
};

/// Weights that several layers share must come out the same for each, to be stored once.
bool takes_gptq(const Layer& layer) {
  const bool is_conv = layer.kind == Layer::Kind::kConv && layer.taps <= kMostTaps;
  return (layer.is_plain_product() || is_conv) && layer.weight->only_user();
}

class Surveyor : public Observer {
 public:
  bool wants(const Value& value) const override { return by_input.contains(value.id()); }

  void on_value(const Value& value, Tensor& tensor) override {
    for (Covariances& layer : by_input.at(value.id())) layer.add(tensor);
  }

  std::map<ValueId, std::vector<Covariances>> by_input;
};

}  // namespace

void prepare_gptq(const Model& model, const Statistics& statistics, const Plan& plan,
                  const SampleSource& samples, int64_t block_size, MomentsByLayer& moments) {
  Surveyor surveyor;
  for (const NodePlan& planned : plan.layers()) {
    const Layer layer = layers_of(model.node(planned.node))[0];
    const ChannelStatistics* seen = input_channels_of(layer, statistics);
    if (!seen || !takes_gptq(layer)) continue;
    const int64_t observations = statistics.find(layer.input->name())->observations *
                                 static_cast<int64_t>(samples.size()) /
                                 std::max<int64_t>(statistics.samples, 1);
    surveyor.by_input[layer.input->id()].emplace_back(
        layer, *seen, moments[planned.node], block_size, std::max<int64_t>(observations, 1));
  }
  if (surveyor.by_input.empty()) return;

  const Executor executor(model);
  Progress progress("Measuring covariances", static_cast<int64_t>(samples.size()));
  for (size_t index = 0; index < samples.size(); ++index) {
    executor.run(samples.load(index), &surveyor);
    progress.advance();
  }
  for (auto& [input, layers] : surveyor.by_input) {
    for (Covariances& layer : layers) layer.finish();
  }
}

}  // namespace onnxquant
