// RoiAlign and MaxRoiPool, which pool the part of an image inside each box.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/operands.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/support/limits.h"
#include "onnxquant/support/parallel.h"

namespace onnxquant {
namespace {

Shape pooled_shape(const Node& node) {
  const Attributes& attributes = node.attributes;
  Shape shape = attributes.get_ints("pooled_shape", {attributes.get_int("output_height", 1),
                                                     attributes.get_int("output_width", 1)});
  require(shape.size() == 2 && shape[0] > 0 && shape[1] > 0, "cannot pool regions to ", shape);
  return shape;
}

void infer_region_pool(ShapeContext& context) {
  const Shape pooled = pooled_shape(context.node());
  const Dim regions = dims_of_rank(context, 1, 2)[0];
  context.set_output(0, context.input(0).element,
                     Dims{regions, dims_of_rank(context, 0, 4)[1], pooled[0], pooled[1]});
}

/// A point on one axis between two pixels. Both weights are 0 outside the image.
struct Between {
  int64_t low = 0, high = 0;
  float low_weight = 0, high_weight = 0;
};

Between locate(float position, int64_t size) {
  if (!(position >= -1 && position <= size)) return {};
  position = std::max(position, 0.0F);
  const auto low = static_cast<int64_t>(position);
  if (low >= size - 1) return {size - 1, size - 1, 1, 0};
  return {low, low + 1, 1 - (position - low), position - low};
}

struct Alignment {
  float scale;
  int64_t sampling_ratio;
  bool is_half_pixel;
  bool takes_max;
};

/// The sampling points of every bin along one axis of a region, bin after bin.
std::vector<Between> sample_axis(float start, float end, int64_t bins, int64_t size,
                                 const Alignment& rule) {
  const float offset = rule.is_half_pixel ? 0.5F : 0;
  start = start * rule.scale - offset;
  const float extent = end * rule.scale - offset - start;
  const float bin_size = (rule.is_half_pixel ? extent : std::max(extent, 1.0F)) / bins;
  if (!std::isfinite(bin_size)) return {};
  const float per_bin = rule.sampling_ratio > 0 ? rule.sampling_ratio : std::ceil(bin_size);
  require(per_bin * bins <= limits::kRegionPoints, "a region needs over ", limits::kRegionPoints,
          " samples a side");
  std::vector<Between> points;
  for (int64_t bin = 0; bin < bins; ++bin) {
    for (int i = 0; i < per_bin; ++i) {
      points.push_back(locate(start + bin * bin_size + (i + 0.5F) * bin_size / per_bin, size));
    }
  }
  return points;
}

/// Pools one bin of a channels-last image for all channels.
void pool_bin(const float* image, int64_t width, std::span<const Between> rows,
              std::span<const Between> columns, bool takes_max, std::span<float> bin) {
  const int64_t channels = bin.size();
  const size_t points = rows.size() * columns.size();
  std::ranges::fill(bin, takes_max && points > 0 ? -std::numeric_limits<float>::infinity() : 0);
  float* __restrict totals = bin.data();
  for (const Between& y : rows) {
    for (const Between& x : columns) {
      const float* __restrict a = image + (y.low * width + x.low) * channels;
      const float* __restrict b = image + (y.low * width + x.high) * channels;
      const float* __restrict c = image + (y.high * width + x.low) * channels;
      const float* __restrict d = image + (y.high * width + x.high) * channels;
      const float wa = y.low_weight * x.low_weight, wb = y.low_weight * x.high_weight;
      const float wc = y.high_weight * x.low_weight, wd = y.high_weight * x.high_weight;
      if (takes_max) {
        for (int64_t i = 0; i < channels; ++i) {
          totals[i] = std::max({totals[i], wa * a[i], wb * b[i], wc * c[i], wd * d[i]});
        }
      } else {
        for (int64_t i = 0; i < channels; ++i) {
          totals[i] += wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i];
        }
      }
    }
  }
  if (takes_max || points == 0) return;
  for (float& total : bin) total /= points;
}

Alignment read_alignment(const Node& node) {
  const Attributes& attributes = node.attributes;
  constexpr int kFirstOpsetWithHalfPixel = 16;
  return {attributes.get_float("spatial_scale", 1), attributes.get_int("sampling_ratio", 0),
          node.opset() >= kFirstOpsetWithHalfPixel &&
              choice_index(attributes, "coordinate_transformation_mode",
                           {"half_pixel", "output_half_pixel"}) == 0,
          choice<bool>(attributes, "mode", {"avg", "max"})};
}

void run_roi_align(KernelContext& context) {
  const Tensor& input = context.input(0);
  const Tensor& regions = context.input(1);
  const std::vector<int64_t> images = context.input(2).to_ints();
  require_rank(input, 4, "the input");
  require_shape(regions, {std::ssize(images), 4}, "rois");
  const Shape pooled = pooled_shape(context.node());
  const int64_t channels = input.dim(1), height = input.dim(2), width = input.dim(3);
  Tensor output =
      context.make_output(0, DataType::kFloat, {regions.dim(0), channels, pooled[0], pooled[1]});
  if (output.size() == 0) return;
  require(input.size() > 0, "the input is empty");
  const Alignment rule = read_alignment(context.node());
  const Tensor channels_last = transpose(input, {0, 2, 3, 1});
  const int64_t bins = pooled[0] * pooled[1];
  parallel_for_each(regions.dim(0), [&](int64_t region) {
    require(images[region] >= 0 && images[region] < input.dim(0), "batch index ", images[region],
            " is out of range for a batch of ", input.dim(0));
    const float* image = channels_last.data<float>() + images[region] * channels * height * width;
    const float* box = regions.data<float>() + region * 4;
    const std::vector<Between> rows = sample_axis(box[1], box[3], pooled[0], height, rule);
    const std::vector<Between> columns = sample_axis(box[0], box[2], pooled[1], width, rule);
    const size_t down = rows.size() / pooled[0], across = columns.size() / pooled[1];
    std::vector<float> pooled_bin(channels);
    float* target = output.mutable_data<float>() + region * channels * bins;
    for (int64_t bin = 0; bin < bins; ++bin) {
      pool_bin(image, width, std::span(rows).subspan(bin / pooled[1] * down, down),
               std::span(columns).subspan(bin % pooled[1] * across, across), rule.takes_max,
               pooled_bin);
      for (int64_t i = 0; i < channels; ++i) target[i * bins + bin] = pooled_bin[i];
    }
  });
}

/// The pixels [first, second) of one bin along one axis of a region.
std::pair<int64_t, int64_t> bin_pixels(float start, float end, int64_t bin, int64_t bins,
                                       int64_t size) {
  start = std::round(start);
  const float bin_size = std::max(std::round(end) - start + 1, 1.0F) / bins;
  const auto inside = [&](float x) {
    return x > 0 ? x < size ? static_cast<int64_t>(x) : size : 0;
  };
  return {inside(start + std::floor(bin * bin_size)),
          inside(start + std::ceil((bin + 1) * bin_size))};
}

void run_max_roi_pool(KernelContext& context) {
  const Tensor& input = context.input(0);
  const Tensor& regions = context.input(1);
  require_rank(input, 4, "the input");
  require_shape(regions, {regions.dim(0), 5}, "rois");
  const Shape pooled = pooled_shape(context.node());
  const float scale = context.attributes().get_float("spatial_scale", 1);
  const int64_t channels = input.dim(1), height = input.dim(2), width = input.dim(3);
  Tensor output =
      context.make_output(0, DataType::kFloat, {regions.dim(0), channels, pooled[0], pooled[1]});
  const int64_t bins = pooled[0] * pooled[1];
  for (int64_t i = 0; i < output.size(); ++i) {
    const float* box = regions.data<float>() + i / bins / channels * 5;
    require(box[0] >= 0 && box[0] < input.dim(0), "batch index ", double{box[0]},
            " is out of range for a batch of ", input.dim(0));
    const int64_t plane = static_cast<int64_t>(box[0]) * channels + i / bins % channels;
    const auto [top, bottom] =
        bin_pixels(box[2] * scale, box[4] * scale, i % bins / pooled[1], pooled[0], height);
    const auto [left, right] =
        bin_pixels(box[1] * scale, box[3] * scale, i % pooled[1], pooled[1], width);
    float best = top < bottom && left < right ? std::numeric_limits<float>::lowest() : 0;
    for (int64_t y = top; y < bottom; ++y) {
      const float* row = input.data<float>() + (plane * height + y) * width;
      for (int64_t x = left; x < right; ++x) best = std::max(best, row[x]);
    }
    output.mutable_data<float>()[i] = best;
  }
}

const OperatorFamily kFamily{
    {"RoiAlign", infer_region_pool, run_roi_align, Role::kFloatOnly, Precision::kFloat},
    {"MaxRoiPool", infer_region_pool, run_max_roi_pool, Role::kFloatOnly, Precision::kFloat},
};

}  // namespace
}  // namespace onnxquant
