// Separable resampling in Pillow's fixed-point arithmetic, so that the pixels are the same.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include "image.h"

namespace onnxquant {
namespace {

constexpr int kWeightBits = 22;

/// The pixels along one axis that make one new pixel.
struct Taps {
  int64_t first = 0;
  std::vector<int32_t> weights;
};

struct Filter {
  double radius;
  /// Of a pixel at this offset, which is within the radius.
  double (*weight)(double);
};

double sinc(double x) {
  return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi);
}

/// Keys' kernel with a = -0.5.
double cubic(double offset) {
  const double x = std::abs(offset);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : -0.5 * (((x - 5) * x + 8) * x - 4);
}

Filter filter_for(Interpolation interpolation) {
  switch (interpolation) {
    case Interpolation::kLanczos:
      return {3, [](double x) { return sinc(x) * sinc(x / 3); }};
    case Interpolation::kBicubic:
      return {2, cubic};
    case Interpolation::kBox:
      return {0.5, [](double x) { return x > -0.5 ? 1.0 : 0.0; }};
    case Interpolation::kHamming:
      return {1,
              [](double x) { return sinc(x) * (0.54F + 0.46F * std::cos(x * std::numbers::pi)); }};
    default:
      return {1, [](double x) { return 1 - std::abs(x); }};
  }
}

/// An axis is scaled from `before` to `after` pixels, of which `kept` are wanted from `first` on.
struct Axis {
  Axis(int64_t source, int64_t scaled, int64_t frame, int64_t offset)
      : before(source),
        step(static_cast<double>(source) / static_cast<double>(scaled)),
        first(std::max<int64_t>(-offset, 0)),
        kept(std::min(scaled, frame)) {}

  int64_t before;
  double step;
  int64_t first;
  int64_t kept;
};

std::vector<Taps> plan_nearest(const Axis& axis) {
  std::vector<Taps> plan(axis.kept);
  // Pillow adds the steps up, and their rounding decides between two pixels that are as near.
  double centre = axis.step / 2;
  for (int64_t i = 0; i < axis.first; ++i) centre += axis.step;
  for (Taps& taps : plan) {
    taps = {std::min(static_cast<int64_t>(centre), axis.before - 1), {1 << kWeightBits}};
    centre += axis.step;
  }
  return plan;
}

std::vector<Taps> plan_axis(const Axis& axis, Interpolation interpolation) {
  if (interpolation == Interpolation::kNearest || axis.step == 1) return plan_nearest(axis);
  const Filter filter = filter_for(interpolation);
  // Shrinking widens the filter, against aliasing.
  const double widening = std::max(axis.step, 1.0);
  const double reach = filter.radius * widening;
  std::vector<Taps> plan(axis.kept);
  int64_t position = axis.first;
  for (Taps& taps : plan) {
    const double centre = (static_cast<double>(position++) + 0.5) * axis.step;
    taps.first = std::max<int64_t>(std::llround(centre - reach), 0);
    const int64_t end = std::min<int64_t>(std::llround(centre + reach), axis.before);
    const auto weight = [&](int64_t at) {
      const double offset = (static_cast<double>(at) - centre + 0.5) * (1 / widening);
      return std::abs(offset) <= filter.radius ? filter.weight(offset) : 0;
    };
    double total = 0;
    for (int64_t at = taps.first; at < end; ++at) total += weight(at);
    for (int64_t at = taps.first; at < end && total != 0; ++at) {
      taps.weights.push_back(
          static_cast<int32_t>(std::lround(std::ldexp(weight(at) / total, kWeightBits))));
    }
  }
  return plan;
}

/// Blends one new pixel's channels, or one new row, from lines of `length` bytes.
void blend(const Taps& taps, const uint8_t* lines, int64_t length, uint8_t* to) {
  for (int64_t i = 0; i < length; ++i) {
    const uint8_t* from = lines + taps.first * length + i;
    int32_t sum = 1 << (kWeightBits - 1);
    for (size_t tap = 0; tap < taps.weights.size(); ++tap)
      sum += taps.weights[tap] * from[tap * length];
    to[i] = std::clamp(sum >> kWeightBits, 0, 255);
  }
}

Tensor scale_rows(const Tensor& picture, const Axis& across, Interpolation interpolation) {
  const int64_t channels = picture.dim(2);
  Tensor scaled = new_picture({picture.dim(0), across.kept}, channels);
  const std::vector<Taps> columns = plan_axis(across, interpolation);
  auto* to = scaled.mutable_data<uint8_t>();
  for (int64_t row = 0; row < picture.dim(0); ++row) {
    const uint8_t* line = picture.data<uint8_t>() + row * picture.dim(1) * channels;
    for (const Taps& taps : columns) blend(taps, line, channels, std::exchange(to, to + channels));
  }
  return scaled;
}

Tensor filled_picture(ImageSize size, int64_t channels, const std::array<uint8_t, 3>& rgb) {
  const Tensor pixel = Tensor::of<uint8_t>({1, 1, 3}, {rgb.begin(), rgb.end()});
  const Tensor colour = channels == 1 ? to_grey(pixel) : pixel;
  Tensor filled = new_picture(size, channels);
  for (int64_t at = 0; at < filled.size(); at += channels) {
    std::ranges::copy(colour.bytes(), filled.mutable_bytes() + at);
  }
  return filled;
}

}  // namespace

Tensor resize_picture(const Tensor& picture, const Geometry& geometry) {
  const ImageSize size{picture.dim(0), picture.dim(1)};
  const int64_t channels = picture.dim(2);
  const Placement at = place(size, geometry);
  if (at.scaled == size && at.frame == size) return picture;
  const Axis down(size.height, at.scaled.height, at.frame.height, at.top);
  const Axis across(size.width, at.scaled.width, at.frame.width, at.left);
  Tensor frame = ImageSize{down.kept, across.kept} == at.frame
                     ? new_picture(at.frame, channels)
                     : filled_picture(at.frame, channels, geometry.pad);
  const Tensor narrow = scale_rows(picture, across, geometry.interpolation);
  int64_t start = std::max<int64_t>(at.top, 0) * at.frame.width + std::max<int64_t>(at.left, 0);
  for (const Taps& taps : plan_axis(down, geometry.interpolation)) {
    blend(taps, narrow.data<uint8_t>(), across.kept * channels,
          frame.mutable_data<uint8_t>() + start * channels);
    start += at.frame.width;
  }
  return frame;
}

}  // namespace onnxquant
