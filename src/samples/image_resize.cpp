#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "image.h"

namespace onnxquant {
namespace {

constexpr int kWeightBits = 22;
/// The grey that the YOLO family pads with.
constexpr uint8_t kPadding = 114;

/// The pixels along one axis that make one new pixel.
struct Taps {
  int64_t first = 0;
  std::vector<int32_t> weights;
};

/// An axis is scaled from `before` to `after`, and its middle `kept` pixels are wanted.
std::vector<Taps> plan_axis(int64_t before, int64_t after, int64_t kept) {
  const double step = static_cast<double>(before) / static_cast<double>(after);
  const double reach = std::max(step, 1.0);
  std::vector<Taps> plan(kept);
  int64_t position = (after - kept) / 2;
  for (Taps& taps : plan) {
    const double centre = (static_cast<double>(position++) + 0.5) * step;
    taps.first = std::max<int64_t>(std::llround(centre - reach), 0);
    const int64_t end = std::min<int64_t>(std::llround(centre + reach), before);
    const auto tent = [&](int64_t at) {
      return std::max(1 - std::abs(static_cast<double>(at) + 0.5 - centre) / reach, 0.0);
    };
    double total = 0;
    for (int64_t at = taps.first; at < end; ++at) total += tent(at);
    for (int64_t at = taps.first; at < end; ++at) {
      taps.weights.push_back(
          static_cast<int32_t>(std::lround(std::ldexp(tent(at) / total, kWeightBits))));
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
    to[i] = std::min(sum >> kWeightBits, 255);
  }
}

/// The middle `kept` part of the picture scaled to `scaled`.
Tensor resample(const Tensor& picture, ImageSize scaled, ImageSize kept) {
  const int64_t channels = picture.dim(2);
  Tensor result = new_picture(kept, channels);
  Tensor narrow = new_picture({picture.dim(0), kept.width}, channels);
  const std::vector<Taps> columns = plan_axis(picture.dim(1), scaled.width, kept.width);
  auto* to = narrow.mutable_data<uint8_t>();
  for (int64_t row = 0; row < picture.dim(0); ++row) {
    const uint8_t* line = picture.data<uint8_t>() + row * picture.dim(1) * channels;
    for (const Taps& taps : columns) blend(taps, line, channels, std::exchange(to, to + channels));
  }
  const int64_t length = kept.width * channels;
  to = result.mutable_data<uint8_t>();
  for (const Taps& taps : plan_axis(picture.dim(0), scaled.height, kept.height)) {
    blend(taps, narrow.data<uint8_t>(), length, std::exchange(to, to + length));
  }
  return result;
}

Tensor pad_around(const Tensor& picture, ImageSize size) {
  const int64_t channels = picture.dim(2);
  Tensor padded = new_picture(size, channels);
  std::ranges::fill(padded.mutable_values<uint8_t>(), kPadding);
  const int64_t top = (size.height - picture.dim(0)) / 2;
  const int64_t left = (size.width - picture.dim(1)) / 2;
  const int64_t length = picture.dim(1) * channels;
  for (int64_t row = 0; row < picture.dim(0); ++row) {
    std::copy_n(picture.data<uint8_t>() + row * length, length,
                padded.mutable_data<uint8_t>() + ((top + row) * size.width + left) * channels);
  }
  return padded;
}

}  // namespace

Tensor resize_picture(const Tensor& picture, ImageSize size, ResizeMode mode) {
  if (picture.dim(0) == size.height && picture.dim(1) == size.width) return picture;
  if (mode == ResizeMode::kStretch) return resample(picture, size, size);
  const auto height = static_cast<double>(picture.dim(0));
  const auto width = static_cast<double>(picture.dim(1));
  const double down = static_cast<double>(size.height) / height;
  const double across = static_cast<double>(size.width) / width;
  const double scale = mode == ResizeMode::kCrop ? std::max(down, across) : std::min(down, across);
  const ImageSize scaled{std::max<int64_t>(std::llrint(height * scale), 1),
                         std::max<int64_t>(std::llrint(width * scale), 1)};
  if (mode == ResizeMode::kCrop) return resample(picture, scaled, size);
  return pad_around(resample(picture, scaled, scaled), size);
}

}  // namespace onnxquant
