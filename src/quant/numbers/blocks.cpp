// Weights in blocks: value = scale * (integer - zero point), with one scale and zero point for each
// run of a row's inputs. Rounding is GPTQ (Frantar and others, 2022) from the loudest input down,
// with the blocks fixed beforehand. With H = R'R for the inputs' covariance, errors e cost |R e|^2,
// and each weight in turn is rounded so as to make its own term of that small.
#include "blocks.h"

#include <algorithm>
#include <cmath>

#include "onnxquant/compute/cholesky.h"
#include "onnxquant/compute/gemm.h"
#include "onnxquant/compute/vector.h"
#include "onnxquant/exec/large_models.h"
#include "onnxquant/io/model_file.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/support/mapped_file.h"
#include "onnxquant/support/parallel.h"
#include "rounding.h"

namespace onnxquant {
namespace {

/// Rows are worked on side by side, so that the loops vectorize.
constexpr int64_t kRowsAtOnce = 192;
using Lanes = std::array<float, kRowsAtOnce>;

/// The shares of a block's range that the search tries. Clipping gains nothing at 8 bits.
constexpr float kClippings[] = {1, 0.96F, 0.92F, 0.88F, 0.84F};

int64_t row_count(const Layer& layer) { return layer.weight->constant()->dim(layer.weight_axis); }
int64_t row_length(const Layer& layer) {
  return layer.weight->constant()->dim(1 - layer.weight_axis);
}
/// For each input, the weights of some rows. What is not finite counts as 0.
std::vector<Lanes> gather(const Layer& layer, int64_t begin, int64_t end) {
  Tensor part =
      slice_axis(*layer.weight->constant(), layer.weight_axis, begin, end).cast(DataType::kFloat);
  if (layer.weight_axis == 0) part = transpose(part, {1, 0});
  const float alpha = layer.alpha();
  std::vector<Lanes> weights(row_length(layer));
  const float* from = part.data<float>();
  for (Lanes& input : weights) {
    for (int64_t i = 0; i < end - begin; ++i) {
      const float weight = from[i] * alpha;
      input[i] = std::abs(weight) < compute::kInfinity ? weight : 0;
    }
    from += end - begin;
  }
  return weights;
}

/// Rounds some rows. Levels count from the format's lowest integer.
class RowRounder {
 public:
  RowRounder(std::vector<Lanes> weights, const Format& format, DataType scale_type)
      : weights_(std::move(weights)),
        size_(std::ssize(weights_)),
        format_(format),
        scale_type_(scale_type),
        top_(static_cast<float>(format.highest() - format.lowest())),
        scales_((size_ + format.block_size - 1) / format.block_size),
        zero_points_(scales_.size()) {}

  void round_to_nearest() {
    fit_blocks(std::vector<float>(size_, 1));
    for (int64_t input = 0; input < size_; ++input) weights_[input] = level(input, weights_[input]);
  }

  void round_by(const InputCovariance& inputs) {
    std::vector<float> importance(size_);
    for (int64_t k = 0; k < size_; ++k) {
      for (float& weight : weights_[k]) weight *= inputs.factors[k];
      importance[inputs.order[k]] = std::pow(inputs.root[k * size_ + k], 2.0F);
    }
    if (!inputs.drift.empty()) undo_drift(inputs);
    fit_blocks(importance);
    std::vector<Lanes> errors(size_);
    compute::substitute_back(
        inputs.root.data(), size_, errors[0].data(), kRowsAtOnce, [&](int64_t k, float* error) {
          const int64_t input = inputs.order[k];
          const int64_t block = input / format_.block_size;
          const float share = 1 / inputs.root[k * size_ + k];
          Lanes& weights = weights_[input];
          Lanes wanted;
          for (int i = 0; i < kRowsAtOnce; ++i) wanted[i] = weights[i] - error[i] * share;
          const Lanes levels = level(input, wanted);
          for (int i = 0; i < kRowsAtOnce; ++i) {
            error[i] = weights[i] - (levels[i] - zero_points_[block][i]) * scales_[block][i];
          }
          weights = levels;
        });
  }

  /// After rounding, the rows from `first` on.
  void store(int64_t first, int64_t count, BlockWeights& into) const {
    const int64_t blocks = std::ssize(scales_);
    const int64_t length = blocks * format_.block_size;
    Tensor levels = Tensor::uninitialized(DataType::kUint8, {count, length});
    std::vector<float> scales(count * blocks);
    const int lowest = format_.lowest();
    for (int64_t input = 0; input < length; ++input) {
      const Lanes& from = input < size_ ? weights_[input] : zero_points_.back();
      uint8_t* to = levels.mutable_data<uint8_t>() + input;
      for (int64_t i = 0; i < count; ++i) {
        to[i * length] = static_cast<uint8_t>(static_cast<int>(from[i]) + lowest);
      }
    }
    for (int64_t i = 0; i < count * blocks; ++i) {
      scales[i] = scales_[i % blocks][i / blocks];
      if (format_.symmetric) continue;
      into.zero_points.mutable_data<uint8_t>()[first * blocks + i] =
          static_cast<uint8_t>(zero_points_[i % blocks][i / blocks]);
    }
    const auto copy = [&](const Tensor& part, Tensor& whole) {
      std::ranges::copy(part.bytes(),
                        whole.mutable_bytes() + first * (part.bytes().size() / count));
    };
    copy(levels.cast(format_.type), into.integers);
    copy(Tensor::vector(scales).cast(scale_type_), into.scales);
  }

 private:
  /// Moves the weights towards those that make the float model's results from the inputs as they
  /// now are (quantization error propagation; Arai and Ichikawa, 2025).
  void undo_drift(const InputCovariance& inputs) {
    std::vector<Lanes> ordered(size_);
    std::vector<Lanes> change(size_);
    for (int64_t k = 0; k < size_; ++k) ordered[k] = weights_[inputs.order[k]];
    compute::gemm(size_, kRowsAtOnce, size_, {inputs.drift.data(), size_},
                  {ordered[0].data(), kRowsAtOnce}, change[0].data(), kRowsAtOnce);
    compute::cholesky_solve(inputs.root.data(), size_, change[0].data(), kRowsAtOnce);
    for (int64_t k = 0; k < size_; ++k) {
      Lanes& weights = weights_[inputs.order[k]];
      for (int i = 0; i < kRowsAtOnce; ++i) weights[i] += change[k][i];
    }
  }

  void fit_blocks(std::span<const float> importance) {
    for (int64_t block = 0; block < std::ssize(scales_); ++block) {
      const int64_t first = block * format_.block_size;
      const size_t count = std::min<int64_t>(format_.block_size, size_ - first);
      fit_block(std::span(weights_).subspan(first, count), importance.subspan(first, count),
                scales_[block], zero_points_[block]);
    }
    // Levels are found for the scales as they are stored.
    const float greatest = scale_type_ == DataType::kFloat16 ? Float16::kGreatest : 0x1p120F;
    const float smallest = scale_type_ == DataType::kFloat16 ? 0x1p-24F : kSmallestScale;
    Tensor stored = Tensor::uninitialized(DataType::kFloat, {std::ssize(scales_), kRowsAtOnce});
    compute::clamp({scales_[0].data(), scales_.size() * kRowsAtOnce}, {smallest, greatest},
                   stored.mutable_data<float>());
    stored = stored.cast(scale_type_).cast(DataType::kFloat);
    std::ranges::copy(stored.values<float>(), scales_[0].data());
  }

  /// Each clipping gives levels, and those a least-squares scale. The best is the one that explains
  /// most of the weights.
  void fit_block(std::span<const Lanes> weights, std::span<const float> importance, Lanes& scales,
                 Lanes& zero_points) const {
    Lanes low{};
    Lanes high{};
    for (const Lanes& input : weights) {
      for (int i = 0; i < kRowsAtOnce; ++i) {
        low[i] = std::min(low[i], input[i]);
        high[i] = std::max(high[i], input[i]);
      }
    }
    const float top = top_;
    const float middle = (top + 1) / 2;
    const bool symmetric = format_.symmetric;
    const float loudest = std::ranges::max(importance);
    Lanes best{};
    for (const float clipping : kClippings) {
      Lanes scale;
      Lanes zero;
      for (int i = 0; i < kRowsAtOnce; ++i) {
        const float whole = symmetric ? std::max(-low[i] / middle, high[i] / (top - middle))
                                      : high[i] / top - low[i] / top;
        scale[i] = std::max(whole * clipping, kSmallestScale);
        zero[i] =
            symmetric ? middle : round_within((top - (low[i] + high[i]) / scale[i]) / 2, 0, top);
      }
      if (clipping == 1) std::tie(scales, zero_points) = std::tie(scale, zero);
      if (format_.bits() >= 8) return;
      Lanes inverse;
      Lanes cross{};
      Lanes power{};
      for (int i = 0; i < kRowsAtOnce; ++i) inverse[i] = 1 / scale[i];
      for (size_t input = 0; input < weights.size(); ++input) {
        const float weight = importance[input] / loudest;
        for (int i = 0; i < kRowsAtOnce; ++i) {
          const float exact = weights[input][i] * inverse[i];
          const float steps = round_within(exact, -zero[i], top - zero[i]);
          cross[i] += weight * steps * exact;
          power[i] += weight * steps * steps;
        }
      }
      for (int i = 0; i < kRowsAtOnce; ++i) {
        const float explained = cross[i] * cross[i] / power[i] * clipping * clipping;
        if (!(explained > best[i])) continue;
        best[i] = explained;
        scales[i] = scale[i] * cross[i] / power[i];
        zero_points[i] = zero[i];
      }
    }
  }

  Lanes level(int64_t input, const Lanes& wanted) const {
    const Lanes& scales = scales_[input / format_.block_size];
    const Lanes& zero_points = zero_points_[input / format_.block_size];
    const float top = top_;
    Lanes levels;
    for (int i = 0; i < kRowsAtOnce; ++i) {
      levels[i] = round_within(wanted[i] / scales[i] + zero_points[i], 0, top);
    }
    return levels;
  }

  std::vector<Lanes> weights_;
  int64_t size_;
  Format format_;
  DataType scale_type_;
  float top_;
  /// For each block.
  std::vector<Lanes> scales_;
  std::vector<Lanes> zero_points_;
};

void evict(const BlockWeights& blocks) {
  for (const Tensor* part : {&blocks.integers, &blocks.scales, &blocks.zero_points}) {
    evict_if_mapped(part->bytes());
  }
}

}  // namespace

RowsKey rows_key(const Layer& layer) {
  return {layer.weight->id(), layer.weight_axis, layer.alpha()};
}

std::vector<float> input_weight_sizes(std::span<const Layer> layers) {
  std::vector<double> sums(row_length(layers[0]));
  int64_t rows = 0;
  for (const Layer& layer : layers) {
    for (int64_t first = 0, count = row_count(layer); first < count; first += kRowsAtOnce) {
      const std::vector<Lanes> weights = gather(layer, first, std::min(first + kRowsAtOnce, count));
      for (size_t k = 0; k < sums.size(); ++k) sums[k] += compute::sum_of_squares(weights[k]);
    }
    rows += row_count(layer);
  }
  std::vector<float> sizes(sums.size());
  for (size_t k = 0; k < sums.size(); ++k) sizes[k] = static_cast<float>(std::sqrt(sums[k] / rows));
  return sizes;
}

BlockWeights round_blocks(const Layer& layer, const Format& format, const InputCovariance* inputs) {
  const int64_t rows = row_count(layer);
  const int64_t blocks = (row_length(layer) + format.block_size - 1) / format.block_size;
  const DataType scale_type = layer.weight->constant()->type();
  BlockWeights result{Tensor::uninitialized(format.type, {rows, blocks * format.block_size}),
                      Tensor::uninitialized(scale_type, {rows, blocks})};
  if (!format.symmetric) result.zero_points = Tensor::zeros(DataType::kUint8, {rows, blocks});
  parallel_for(rows, kRowsAtOnce, [&](int64_t begin, int64_t end) {
    RowRounder rounder(gather(layer, begin, end), format, scale_type);
    if (inputs) {
      rounder.round_by(*inputs);
    } else {
      rounder.round_to_nearest();
    }
    rounder.store(begin, end - begin, result);
  });
  evict_if_mapped(layer.weight->constant()->bytes());
  return result;
}

Tensor dequantized_blocks(const Layer& layer, const Format& format, const BlockWeights& blocks,
                          std::span<const float> factors) {
  const int64_t rows = row_count(layer);
  const int64_t length = row_length(layer);
  const int64_t padded = blocks.integers.dim(1);
  const bool is_by_row = (layer.weight_axis == 0) != layer.is_transposed;
  const float share = layer.alpha() == 0 ? 0 : 1 / layer.alpha();
  const Tensor scales = blocks.scales.cast(DataType::kFloat);
  Tensor result = Tensor::uninitialized(DataType::kFloat,
                                        is_by_row ? Shape{rows, length} : Shape{length, rows});
  parallel_for(rows, kRowsAtOnce, [&](int64_t begin, int64_t end) {
    const int64_t row_bytes = byte_count(format.type, padded);
    const Tensor integers = Tensor::copy_of(format.type, {end - begin, padded},
                                            blocks.integers.bytes().substr(
                                                begin * row_bytes, (end - begin) * row_bytes))
                                .cast(DataType::kInt16);
    Tensor part = Tensor::uninitialized(DataType::kFloat, integers.shape());
    float* values = part.mutable_data<float>();
    const int16_t* from = integers.data<int16_t>();
    const int size = format.block_size;
    for (int64_t at = 0, block = begin * padded / size; at < part.size(); at += size, ++block) {
      const int zero =
          format.symmetric ? format.middle() : blocks.zero_points.data<uint8_t>()[block];
      const float scale = scales.data<float>()[block] * share;
      for (int i = 0; i < size; ++i)
        values[at + i] = static_cast<float>(from[at + i] - zero) * scale;
    }
    float* all = result.mutable_data<float>();
    for (int64_t row = begin; row < end; ++row) {
      float* own = values + (row - begin) * padded;
      compute::combine(compute::Binary::kDiv, own, 1, factors.data(), 1, own, std::ssize(factors));
      if (is_by_row) std::copy_n(own, length, all + row * length);
    }
    if (!is_by_row) compute::transpose(values, end - begin, length, padded, all + begin, rows);
  });
  evict(blocks);
  return result;
}

void move_to_disk(BlockWeights& blocks, const Model& model) {
  const uint64_t in_all = source_bytes(model) / 2;
  for (Tensor* part : {&blocks.integers, &blocks.scales, &blocks.zero_points}) {
    *part = moved_to_disk(*part, in_all);
  }
}

}  // namespace onnxquant
