// Symmetric rounding of weights, with a scale for each output channel. Scales keep neighbouring
// products from saturating on x86 without VNNI, and rounding applies GPTQ and bias correction.
#include "onnxquant/quant/numbers/weights.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "blocks.h"
#include "onnxquant/exec/large_models.h"
#include "onnxquant/ir/float8.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/support/mapped_file.h"
#include "onnxquant/support/parallel.h"
#include "rounding.h"
#include "weight_walk.h"

namespace onnxquant {
namespace {

/// 255 times this is the most that fits in the 16 bits where a kernel adds two products.
constexpr float kLargestPairSum = 128;
/// Half of int32, which leaves the other half for the sum of products.
constexpr float kLargestBias = 0x1p30F;

std::span<const float> multiplier_of(const NodePlan& planned, const Plan& plan) {
  if (planned.input_pair < 0) return {};
  return plan.pairs[planned.input_pair].multiplier;
}

/// For each way of pairing a walk's steps, how many are paired off before the pairs start afresh.
std::vector<int64_t> pair_runs(const Layer& layer, const WeightWalk& walk, Saturation saturation) {
  if (saturation == Saturation::kNone || saturation == Saturation::kIgnored) return {};
  const bool differs = layer.kind == Layer::Kind::kConv && saturation == Saturation::kAcrossTaps &&
                       walk.inputs % 2 != 0;
  // A file is run in other runtimes too, so the pairs within a tap always hold.
  return differs ? std::vector{walk.inputs, walk.steps()} : std::vector{walk.inputs};
}

/// Multiplies by one factor for each index of the axis with that stride, if there are any.
void multiply_along(std::span<float> values, int64_t stride, std::span<const float> factors) {
  const int64_t count = std::ssize(factors);
  for (int64_t at = 0; count > 0 && at < std::ssize(values); at += count * stride) {
    if (stride == 1) {
      for (int64_t i = 0; i < count; ++i) values[at + i] *= factors[i];
      continue;
    }
    for (int64_t i = 0; i < count; ++i) {
      for (float& value : values.subspan(at + i * stride, stride)) value *= factors[i];
    }
  }
}

class LayerQuantizer {
 public:
  LayerQuantizer(const Layer& layer, NodePlan& planned, const Plan& plan,
                 const InputMoments& moments)
      : layer_(layer),
        planned_(planned),
        plan_(plan),
        moments_(moments),
        walk_(layer),
        weights_(layer.float_weights()),
        multiplier_(multiplier_of(planned, plan)),
        pair_runs_(pair_runs(layer, walk_, planned.scheme->saturation)),
        largest_(planned.scheme->weight->reach()),
        is_float8_(planned.scheme->weight->is_float8()) {}

  /// Also corrects the planned bias.
  QuantizedWeights run() {
    scales_.assign(walk_.channels, 0);
    for_each_tile([&](const Tile& tile, std::span<Lanes> steps) { fit_scales(tile, steps); });
    settle_scales();

    const DataType whole = planned_.scheme->weight->is_fine() ? DataType::kInt16 : DataType::kInt8;
    steps_ = Tensor::uninitialized(is_float8_ ? kDataTypeOf<Float8> : whole, weights_.shape());
    planned_.bias = moments_.means.empty() ? std::vector<float>{} : layer_.float_bias();
    for_each_tile([&](const Tile& tile, std::span<Lanes> steps) { round_tile(tile, steps); });
    return {steps_, planned_.is_per_channel() ? scales_ : std::vector{scales_[0]}};
  }

 private:
  void for_each_tile(FunctionRef<void(const Tile&, std::span<Lanes>)> visit) const {
    constexpr int64_t kStepsPerTask = 2048;
    const std::vector<Tile> tiles = walk_.tiles();
    const int64_t grain = std::max<int64_t>(1, kStepsPerTask / walk_.steps());
    parallel_for(std::ssize(tiles), grain, [&](int64_t begin, int64_t end) {
      std::vector<Lanes> steps;
      for (int64_t i = begin; i < end; ++i) {
        walk_.gather(weights_.data<float>(), tiles[i], multiplier_, steps);
        visit(tiles[i], steps);
      }
    });
  }

  /// The other step of a pair, or -1.
  static int64_t partner_of(int64_t step, int64_t run) {
    const int64_t place = step % run;
    return (place ^ 1) < run ? step - place + (place ^ 1) : -1;
  }

  /// A pair's exact sum is kept within 127, so that its rounded sum is within 128.
  void fit_scales(const Tile& tile, std::span<const Lanes> steps) {
    Lanes single{};
    Lanes paired{};
    for (const Lanes& step : steps) {
      for (int lane = 0; lane < kLanes; ++lane) {
        single[lane] = std::max(single[lane], std::abs(step[lane]));
      }
    }
    for (const int64_t run : pair_runs_) {
      for (int64_t i = 0; i < std::ssize(steps); ++i) {
        if (partner_of(i, run) < i) continue;
        for (int lane = 0; lane < kLanes; ++lane) {
          const float mean = steps[i][lane] / 2 + steps[i + 1][lane] / 2;
          paired[lane] = std::max(paired[lane], std::abs(mean));
        }
      }
    }
    for (int64_t lane = 0; lane < tile.width; ++lane) {
      scales_[tile.first + lane] =
          std::max(single[lane] / largest_, paired[lane] / ((kLargestPairSum - 1) / 2));
    }
  }

  void settle_scales() {
    // An all-zero channel's scale still sets the precision of its bias.
    float finest = 0x1p-10F;
    for (const float scale : scales_) finest = scale > 0 ? std::min(finest, scale) : finest;
    for (float& scale : scales_) scale = scale > 0 ? scale : finest;

    if (planned_.scheme->integer_bias) make_room_for_bias();
    if (!planned_.is_per_channel()) std::ranges::fill(scales_, std::ranges::max(scales_));
    const DataType type = scale_type(plan_, *layer_.weight);
    for (float& scale : scales_) scale = scale_at_least(scale, type);
  }

  void make_room_for_bias() {
    const float input_scale = plan_.input_scale(planned_);
    const std::vector<float> bias = layer_.float_bias();
    for (size_t output = 0; output < bias.size(); ++output) {
      const float needed = std::abs(bias[output]) / kLargestBias / input_scale;
      float& scale = scales_[output];
      if (std::isfinite(needed)) scale = std::max(scale, needed);
    }
  }

  float multiplier(int64_t input) const { return multiplier_.empty() ? 1 : multiplier_[input]; }

  void round_tile(const Tile& tile, std::span<Lanes> steps) {
    Lanes inverse{};
    for (int64_t lane = 0; lane < tile.width; ++lane) {
      inverse[lane] = 1 / scales_[tile.first + lane];
    }
    std::vector<Lanes> rounded(steps.size());
    for (Lanes& step : steps) {
      for (int lane = 0; lane < kLanes; ++lane) step[lane] *= inverse[lane];
    }
    if (moments_.gptq.empty()) {
      for (int64_t step = 0; step < std::ssize(steps); ++step) {
        rounded[step] = round_step(steps[step], step, rounded);
      }
    } else {
      for (const GptqBlock& block : moments_.gptq[tile.group]) {
        round_with_gptq(block, steps, rounded);
      }
    }
    if (!moments_.means.empty()) correct_bias(tile, steps, rounded);
    dispatch<int8_t, int16_t, Float8>(steps_.type(), [&]<class T>() { store<T>(tile, rounded); });
  }

  /// A partner that is not rounded yet is 0 in `rounded`, and so sets no bound.
  Lanes round_step(const Lanes& wanted, int64_t step, std::span<const Lanes> rounded) const {
    Lanes result;
    if (is_float8_) {
      std::ranges::transform(wanted, result.begin(), Float8::nearest);
      return result;
    }
    const float largest = largest_;
    const float sum = std::max(kLargestPairSum, largest);
    Lanes lowest{};
    Lanes highest{};
    for (const int64_t run : pair_runs_) {
      const int64_t partner = partner_of(step, run);
      if (partner < 0) continue;
      for (int lane = 0; lane < kLanes; ++lane) {
        lowest[lane] = std::min(lowest[lane], rounded[partner][lane]);
        highest[lane] = std::max(highest[lane], rounded[partner][lane]);
      }
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      result[lane] = round_within(wanted[lane], std::max(-largest, -sum - lowest[lane]),
                                  std::min(largest, sum - highest[lane]));
    }
    return result;
  }

  void round_with_gptq(const GptqBlock& block, std::span<const Lanes> steps,
                       std::span<Lanes> rounded) const {
    const int64_t size = walk_.taps * block.inputs;
    std::vector<Lanes> errors(size);
    for (int64_t k = 0; k < size; ++k) {
      const int64_t input = block.first_input + k % block.inputs;
      const int64_t step = k / block.inputs * walk_.inputs + input;
      const float* shares = block.shares.data() + k * size;
      Lanes wanted{};
      for (int64_t j = 0; j < k; ++j) {
        for (int lane = 0; lane < kLanes; ++lane) wanted[lane] += shares[j] * errors[j][lane];
      }
      // The shares are those of the input before its multiplier.
      const float factor = multiplier(input);
      for (int lane = 0; lane < kLanes; ++lane) {
        wanted[lane] = steps[step][lane] + wanted[lane] / factor;
      }
      rounded[step] = round_step(wanted, step, rounded);
      for (int lane = 0; lane < kLanes; ++lane) {
        errors[k][lane] = (steps[step][lane] - rounded[step][lane]) * factor;
      }
    }
  }

  void correct_bias(const Tile& tile, std::span<const Lanes> steps,
                    std::span<const Lanes> rounded) {
    Lanes lost{};
    for (int64_t step = 0; step < std::ssize(steps); ++step) {
      const int64_t input = tile.group * walk_.inputs + step % walk_.inputs;
      const float mean = moments_.means[input] * multiplier(input);
      for (int lane = 0; lane < kLanes; ++lane) {
        lost[lane] += (steps[step][lane] - rounded[step][lane]) * mean;
      }
    }
    for (int64_t lane = 0; lane < tile.width; ++lane) {
      planned_.bias[tile.first + lane] += lost[lane] * scales_[tile.first + lane];
    }
  }

  template <class T>
  void store(const Tile& tile, std::span<const Lanes> rounded) {
    T* all = steps_.mutable_data<T>();
    const WeightWalk walk = walk_;
    for (int64_t input = 0; input < walk.inputs; ++input) {
      for (int64_t tap = 0; tap < walk.taps; ++tap) {
        T* to = all + walk.offset(tile.first, tap, input);
        const Lanes& step = rounded[tap * walk.inputs + input];
        for (int64_t lane = 0, width = tile.width; lane < width; ++lane) {
          to[lane * walk.channel_stride] = static_cast<T>(step[lane]);
        }
      }
    }
  }

  const Layer& layer_;
  NodePlan& planned_;
  const Plan& plan_;
  const InputMoments& moments_;
  WeightWalk walk_;
  Tensor weights_;
  std::span<const float> multiplier_;
  std::vector<int64_t> pair_runs_;
  float largest_;
  bool is_float8_;
  /// One for each channel, even if they are all the same.
  std::vector<float> scales_;
  Tensor steps_;
};

}  // namespace

void quantize_weights(const Model& model, Plan& plan, const MomentsByLayer& moments) {
  const InputMoments none;
  const bool is_too_large = is_large(model);
  std::map<RowsKey, BlockWeights> blocks;
  for (NodePlan& planned : plan.layers()) {
    if (!planned.has_blocks() || !planned.blocks.integers.is_defined()) continue;
    blocks.emplace(rows_key(*as_layer(model.node(planned.node))), planned.blocks);
  }
  for (NodePlan& planned : plan.layers()) {
    if (planned.has_blocks()) {
      const Layer layer = *as_layer(model.node(planned.node));
      const auto [entry, is_new] = blocks.try_emplace(rows_key(layer));
      if (is_new) entry->second = round_blocks(layer, *planned.scheme->weight);
      if (is_new && is_too_large) move_to_disk(entry->second, model);
      planned.blocks = entry->second;
      continue;
    }
    const auto found = moments.find(planned.node);
    planned.weights.clear();
    for (const Layer& layer : layers_of(model.node(planned.node))) {
      planned.weights.push_back(
          LayerQuantizer(layer, planned, plan, found == moments.end() ? none : found->second)
              .run());
      evict_if_mapped(layer.weight->constant()->bytes());
    }
  }
}

Tensor dequantized_weights(const Layer& layer, const NodePlan& planned, const Plan& plan) {
  if (planned.has_blocks())
    return dequantized_blocks(layer, *planned.scheme->weight, planned.blocks);
  const WeightWalk walk(layer);
  const float alpha = layer.alpha();
  const QuantizedWeights& weights = planned.weights[layer.weight_index > 1 ? 1 : 0];
  std::vector<float> scales = weights.scales;
  scales.resize(walk.channels, weights.scales[0]);
  for (float& scale : scales) scale = alpha == 0 ? 0 : scale / alpha;

  Tensor result = weights.steps.cast(DataType::kFloat);
  const int64_t group_size = result.size() / walk.groups;
  const int64_t group_channels = walk.channels / walk.groups;
  for (int64_t group = 0; group < walk.groups; ++group) {
    multiply_along(result.mutable_values<float>().subspan(group * group_size, group_size),
                   walk.channel_stride,
                   std::span(scales).subspan(group * group_channels, group_channels));
  }
  multiply_along(result.mutable_values<float>(), walk.input_stride, multiplier_of(planned, plan));
  if (layer.is_transposed) result = transpose(result, {1, 0});
  return result.cast(layer.weight->constant()->type());
}

}  // namespace onnxquant
