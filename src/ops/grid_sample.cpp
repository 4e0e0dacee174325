// Sampling at computed positions: GridSample, AffineGrid and DeformConv.
#include "core/interpolation.h"
#include "core/operands.h"
#include "onnxquant/compute/gemm.h"
#include "onnxquant/ops/linear.h"
#include "onnxquant/ops/strides.h"
#include "onnxquant/ops/window.h"
#include "onnxquant/support/parallel.h"

namespace onnxquant {
namespace {

enum class Mode { kLinear, kNearest, kCubic };
enum class Padding { kZeros, kBorder, kReflection };

/// Collects the pixels and weights for a list of points, to be applied to many channels.
class Sampler {
 public:
  Sampler(Shape image, Mode mode, Padding padding, bool aligns_corners)
      : image_(std::move(image)), mode_(mode), padding_(padding), aligns_corners_(aligns_corners) {}

  /// The position is in pixels, outermost axis first.
  void add_point(std::span<const float> position, float weight);
  /// Writes one value for each point.
  void sample(const float* plane, float* values) const;

 private:
  struct Tap {
    int64_t pixel;
    float weight;
  };

  void add_taps(std::span<const float> position, size_t axis, Tap tap);
  /// Negative for a pixel that reads as zero.
  int64_t pad(int64_t place, int64_t size) const;

  Shape image_;
  Mode mode_;
  Padding padding_;
  bool aligns_corners_;
  std::vector<Tap> taps_;
  std::vector<size_t> ends_;
};

int64_t Sampler::pad(int64_t place, int64_t size) const {
  if (place >= 0 && place < size) return place;
  if (padding_ == Padding::kZeros || size == 0) return -1;
  if (padding_ == Padding::kBorder || size == 1) return place < 0 ? 0 : size - 1;
  // The mirror stands on the outer pixels' centres if corners are aligned, else on their edges.
  const int64_t period = aligns_corners_ ? 2 * (size - 1) : 2 * size;
  place = (place % period + period) % period;
  return place < size ? place : period - place - (aligns_corners_ ? 0 : 1);
}

void Sampler::add_taps(std::span<const float> position, size_t axis, Tap tap) {
  if (axis == image_.size()) return taps_.push_back(tap);
  const double x = bounded_coordinate(position[axis]);
  const int count = mode_ == Mode::kNearest ? 1 : mode_ == Mode::kLinear ? 2 : 4;
  const int64_t first = count == 1 ? std::nearbyint(x) : std::floor(x) + (count == 4 ? -1 : 0);
  for (int64_t place = first; place < first + count; ++place) {
    const int64_t pixel = pad(place, image_[axis]);
    const float weight = count == 1   ? 1
                         : count == 2 ? linear_weight(place - x)
                                      : cubic_weight(place - x);
    if (pixel >= 0) {
      add_taps(position, axis + 1, {tap.pixel * image_[axis] + pixel, tap.weight * weight});
    }
  }
}

void Sampler::add_point(std::span<const float> position, float weight) {
  add_taps(position, 0, {0, weight});
  ends_.push_back(taps_.size());
}

void Sampler::sample(const float* plane, float* values) const {
  size_t tap = 0;
  for (const size_t end : ends_) {
    float sum = 0;
    for (; tap < end; ++tap) sum += plane[taps_[tap].pixel] * taps_[tap].weight;
    *values++ = sum;
  }
}

/// The taps of a point grow as a power of the number of axes.
void require_few_axes(const Shape& image) {
  constexpr size_t kMostAxes = 5;
  require<UnsupportedError>(image.size() <= kMostAxes, "cannot sample over ", image.size(),
                            " axes");
}

void infer_grid_sample(ShapeContext& context) {
  const Dims* known = context.shape(1) ? context.shape(1) : context.shape(0);
  std::optional<Dims> shape;
  if (known && known->size() > 2) {
    const Dims input = dims_of_rank(context, 0, known->size());
    const Dims grid = dims_of_rank(context, 1, known->size());
    shape = Dims{context.shape(0) ? input[0] : grid[0], input[1]};
    shape->insert(shape->end(), grid.begin() + 1, grid.end() - 1);
  }
  context.set_output(0, context.input(0).element, shape);
}

void run_grid_sample(KernelContext& context) {
  const Attributes& attributes = context.attributes();
  const Tensor input = context.input(0).cast(DataType::kFloat);
  const Tensor grid = context.input(1).cast(DataType::kFloat);
  const Shape image = spatial_dims(input.shape());
  require_few_axes(image);
  const int64_t axes = image.size(), channels = input.dim(1), pixels = element_count(image);
  require(grid.rank() == input.rank() && grid.dim(0) == input.dim(0) && grid.dim(-1) == axes,
          "a grid of shape ", grid.shape(), " does not fit an input of shape ", input.shape());
  // Opset 20 renamed two of the three modes.
  const auto mode = static_cast<Mode>(
      choice_index(attributes, "mode",
                   {"linear", "nearest", "cubic", "bilinear", "nearest", "bicubic"}) %
      3);
  const auto padding =
      choice<Padding>(attributes, "padding_mode", {"zeros", "border", "reflection"});
  const bool aligns_corners = attributes.get_int("align_corners", 0);
  const Shape sampled(grid.shape().begin() + 1, grid.shape().end() - 1);
  const int64_t points = element_count(sampled);
  Tensor output =
      Tensor::uninitialized(DataType::kFloat, image_shape(input.dim(0), channels, sampled));
  for (int64_t n = 0; n < input.dim(0) && output.size() > 0; ++n) {
    parallel_for(points, 1024, [&](int64_t begin, int64_t end) {
      Sampler sampler(image, mode, padding, aligns_corners);
      std::vector<float> position(axes);
      for (int64_t point = begin; point < end; ++point) {
        for (int64_t axis = 0; axis < axes; ++axis) {
          const float x = grid.data<float>()[(n * points + point + 1) * axes - 1 - axis] + 1;
          position[axis] = aligns_corners ? x / 2 * (image[axis] - 1) : (x * image[axis] - 1) / 2;
        }
        sampler.add_point(position, 1);
      }
      for (int64_t plane = n * channels; plane < (n + 1) * channels; ++plane) {
        sampler.sample(input.data<float>() + plane * pixels,
                       output.mutable_data<float>() + plane * points + begin);
      }
    });
  }
  context.set_output(0, output.cast(context.input(0).type()));
}

template <class Size>
std::vector<Size> affine_grid_shape(std::vector<Size> size) {
  require(size.size() == 4 || size.size() == 5, "size must have 4 or 5 elements");
  size.erase(size.begin() + 1);
  size.emplace_back(std::ssize(size) - 1);
  return size;
}

void infer_affine_grid(ShapeContext& context) {
  std::optional<Dims> shape = context.contents(1);
  if (shape) shape = affine_grid_shape(*shape);
  context.set_output(0, context.input(0).element, shape);
}

void run_affine_grid(KernelContext& context) {
  const Tensor& theta = context.input(0);
  const Shape shape = affine_grid_shape(context.input(1).to_ints());
  const Shape image(shape.begin() + 1, shape.end() - 1);
  const int64_t axes = image.size(), points = element_count(image);
  require_shape(theta, {shape[0], axes, axes + 1}, "theta");
  const bool aligns_corners = context.attributes().get_int("align_corners", 0);
  Tensor base = Tensor::uninitialized(DataType::kFloat, {points, axes + 1});
  float* next = base.mutable_data<float>();
  Shape index(axes);
  for (int64_t point = 0; point < points; ++point, next_index(index, image)) {
    for (int64_t axis = axes - 1; axis >= 0; --axis) {
      *next++ = aligns_corners ? 2.0 * index[axis] / std::max<int64_t>(image[axis] - 1, 1) - 1
                               : (2.0 * index[axis] + 1) / image[axis] - 1;
    }
    *next++ = 1;
  }
  context.set_output(0, matmul(base, theta, false, true).reshaped(shape));
}

void infer_deform_conv(ShapeContext& context) {
  context.set_output(0, context.input(0).element, conv_shape(context, 0, 1));
}

/// Samples image n into a matrix with a row for each channel and tap, and a column for each output.
Tensor deformed_columns(const KernelContext& context, const Window& window, int64_t offset_groups,
                        int64_t n) {
  const Tensor& input = context.input(0);
  const int64_t axes = window.input.size(), channels = input.dim(1);
  const int64_t taps = element_count(window.kernel), points = element_count(window.output);
  const int64_t pixels = element_count(window.input), per_group = channels / offset_groups;
  const Shape kernel_strides = strides_of(window.kernel);
  Tensor columns = Tensor::uninitialized(DataType::kFloat, {channels, taps, points});
  parallel_for_each(offset_groups * taps, [&](int64_t task) {
    const int64_t tap = task % taps, row = n * offset_groups * taps + task;
    const float* offsets = context.input(2).data<float>() + row * axes * points;
    const float* mask =
        context.has_input(4) ? context.input(4).data<float>() + row * points : nullptr;
    Sampler sampler(window.input, Mode::kLinear, Padding::kZeros, false);
    std::vector<float> position(axes);
    Shape index(axes);
    for (int64_t point = 0; point < points; ++point, next_index(index, window.output)) {
      for (int64_t axis = 0; axis < axes; ++axis) {
        const int64_t place = tap / kernel_strides[axis] % window.kernel[axis];
        position[axis] = index[axis] * window.strides[axis] + place * window.dilations[axis] -
                         window.pads_before[axis] + offsets[axis * points + point];
      }
      sampler.add_point(position, mask ? mask[point] : 1);
    }
    for (int64_t c = task / taps * per_group; c < (task / taps + 1) * per_group; ++c) {
      sampler.sample(input.data<float>() + (n * channels + c) * pixels,
                     columns.mutable_data<float>() + (c * taps + tap) * points);
    }
  });
  return columns;
}

void run_deform_conv(KernelContext& context) {
  const Tensor& input = context.input(0);
  const Tensor& weights = context.input(1);
  const Window window = sliding_window(context.attributes(), spatial_dims(input.shape()),
                                       spatial_dims(weights.shape()));
  require_few_axes(window.input);
  const int64_t batch = input.dim(0), channels = input.dim(1), filters = weights.dim(0);
  const int64_t groups = context.attributes().get_int("group", 1);
  const int64_t offset_groups = context.attributes().get_int("offset_group", 1);
  require(groups > 0 && channels % groups == 0 && filters % groups == 0 &&
              channels / groups == weights.dim(1),
          "weights of shape ", weights.shape(), " in ", groups, " groups do not fit ",
          input.shape());
  require(offset_groups > 0 && channels % offset_groups == 0, "offset_group is ", offset_groups,
          ", which does not divide ", channels, " channels");
  const int64_t taps = element_count(window.kernel), points = element_count(window.output);
  const int64_t offsets = element_count(Shape{offset_groups, taps, std::ssize(window.input)});
  require_shape(context.input(2), image_shape(batch, offsets, window.output), "offset");
  if (context.has_input(4)) {
    require_shape(context.input(4), image_shape(batch, offset_groups * taps, window.output),
                  "mask");
  }
  const Tensor bias =
      context.has_input(3) ? context.input(3) : Tensor::zeros(DataType::kFloat, {filters});
  require_shape(bias, {filters}, "the bias");
  Tensor output = broadcast_to(bias.reshaped({filters, 1}), {batch, filters, points}).clone();
  const int64_t depth = weights.dim(1) * taps, rows = filters / groups;
  for (int64_t n = 0; n < batch && output.size() > 0 && depth > 0; ++n) {
    const Tensor columns = deformed_columns(context, window, offset_groups, n);
    for (int64_t group = 0; group < groups; ++group) {
      compute::gemm(rows, points, depth, {weights.data<float>() + group * rows * depth, depth},
                    {columns.data<float>() + group * depth * points, points},
                    output.mutable_data<float>() + (n * filters + group * rows) * points, points,
                    true);
    }
  }
  context.set_output(0, output.reshaped(image_shape(batch, filters, window.output)));
}

const OperatorFamily kFamily{
    {"GridSample", infer_grid_sample, run_grid_sample, Role::kFloatOnly, Precision::kAny},
    {"GridSample", infer_grid_sample, run_grid_sample, Role::kFloatOnly, Precision::kAny,
     kMicrosoftDomain},
    {"AffineGrid", infer_affine_grid, run_affine_grid, Role::kFloatOnly, Precision::kFloat},
    {"DeformConv", infer_deform_conv, run_deform_conv, Role::kFloatOnly, Precision::kFloat},
};

}  // namespace
}  // namespace onnxquant
