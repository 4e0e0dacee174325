#include "image_geometry.h"

#include <algorithm>
#include <cmath>

namespace onnxquant {
namespace {

/// Sides before they are rounded to pixels.
struct Extent {
  double height;
  double width;

  Extent operator*(double scale) const { return {height * scale, width * scale}; }
};

Extent extent_of(ImageSize size) {
  return {static_cast<double>(size.height), static_cast<double>(size.width)};
}

/// Rounds as torchvision does, and as DETR does where the long side is the bound.
Extent scale_by_sides(Extent picture, const Geometry& geometry) {
  const auto [shorter, longer] = std::minmax(picture.height, picture.width);
  auto wanted = static_cast<double>(geometry.short_side);
  const auto bound = static_cast<double>(geometry.long_side);
  if (wanted == 0) return picture * (bound / longer);
  if (bound > 0 && longer / shorter * wanted > bound) wanted = bound * shorter / longer;
  const double other = std::floor(wanted * longer / shorter);
  return picture.height <= picture.width ? Extent{wanted, other} : Extent{other, wanted};
}

Extent scale(Extent picture, const Geometry& geometry) {
  if (geometry.short_side || geometry.long_side) return scale_by_sides(picture, geometry);
  const bool has_own_size = geometry.scaled != ImageSize{};
  const Extent goal = extent_of(has_own_size ? geometry.scaled : geometry.size);
  const double down = goal.height / picture.height;
  const double across = goal.width / picture.width;
  if (down == 0 && across == 0) return picture;
  if (down == 0 || across == 0) return picture * (down + across);
  if (geometry.keeps_proportions) {
    return picture * (std::abs(1 - across) < std::abs(1 - down) ? across : down);
  }
  if (has_own_size || geometry.mode == ResizeMode::kStretch) return goal;
  return picture *
         (geometry.mode == ResizeMode::kCrop ? std::max(down, across) : std::min(down, across));
}

/// One axis. Halves round to even, as in Python.
void round_side(double exact, int64_t fixed, const Geometry& geometry, int64_t& scaled,
                int64_t& frame) {
  const int64_t step = fixed ? 1 : geometry.multiple;
  const int64_t unit = geometry.mode == ResizeMode::kStretch ? step : 1;
  scaled = std::max<int64_t>(std::llrint(exact / static_cast<double>(unit)), 1) * unit;
  const int64_t reach = geometry.mode == ResizeMode::kCrop ? scaled : scaled + step - 1;
  frame = fixed ? fixed : std::max<int64_t>(reach / step, 1) * step;
}

}  // namespace

Placement place(ImageSize picture, const Geometry& geometry) {
  const Extent exact = scale(extent_of(picture), geometry);
  Placement at;
  round_side(exact.height, geometry.size.height, geometry, at.scaled.height, at.frame.height);
  round_side(exact.width, geometry.size.width, geometry, at.scaled.width, at.frame.width);
  const auto offset = [&](int64_t room, Alignment far, Alignment also_far) -> int64_t {
    if (geometry.align == Alignment::kCentre) return room / 2;
    return geometry.align == far || geometry.align == also_far ? room : 0;
  };
  using enum Alignment;
  at.top = offset(at.frame.height - at.scaled.height, kBottomLeft, kBottomRight);
  at.left = offset(at.frame.width - at.scaled.width, kTopRight, kBottomRight);
  return at;
}

}  // namespace onnxquant
