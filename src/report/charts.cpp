#include "charts.h"

#include <algorithm>
#include <cmath>

#include "onnxquant/support/text.h"
#include "tallies.h"

namespace onnxquant {
namespace {

/// Maps data to pixels.
struct Axis {
  double low;
  double high;
  double first_pixel;
  double last_pixel;

  double operator()(double value) const {
    const double place = high > low ? (std::clamp(value, low, high) - low) / (high - low) : 0;
    return first_pixel + place * (last_pixel - first_pixel);
  }
};

std::string px(double value) { return fixed(value, 1); }

std::string open_svg(int width, int height, std::string_view description) {
  return cat("<svg viewBox='0 0 ", width, ' ', height, "' role='img' aria-label='", description,
             "'>");
}

std::string rectangle(std::string_view style, double left, double right, double top, double bottom,
                      std::string_view tip = "") {
  return cat("<rect class='", style, "' x='", px(left), "' y='", px(top), "' width='",
             fixed(right - left, 2), "' height='", px(bottom - top), "'>",
             tip.empty() ? "" : cat("<title>", escape_html(tip), "</title>"), "</rect>");
}

std::string label(double x, double y, std::string_view anchor, std::string_view text) {
  return cat("<text x='", px(x), "' y='", px(y), "' text-anchor='", anchor, "'>", text, "</text>");
}

}  // namespace

std::string escape_html(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const bool is_markup = std::string_view("<>&\"'").find(c) != std::string_view::npos;
    escaped += is_markup ? cat("&#", static_cast<int>(c), ';') : std::string(1, c);
  }
  return escaped;
}

std::string layer_chart(std::vector<LayerError> layers, size_t worst_marked) {
  constexpr int kWidth = 1000;
  constexpr int kHeight = 230;
  const double best_db = std::ranges::max(layers, {}, &LayerError::local_sqnr_db).local_sqnr_db;
  const double top_db = std::clamp(std::ceil(best_db / 10) * 10, 20.0, 70.0);
  const Axis x{0, static_cast<double>(layers.size()), 52, kWidth};
  const Axis y{0, top_db, kHeight - 24, 10};

  std::string svg = open_svg(kWidth, kHeight, "SQNR by layer");
  for (int db = 0; db <= top_db; db += 10) {
    svg += rectangle("grid", x(0), kWidth, y(db), y(db) + 1);
    svg += label(x(0) - 8, y(db) + 4, "end", cat(db, " dB"));
  }
  for (size_t rank = 0; rank < layers.size(); ++rank) {
    const LayerError& layer = layers[rank];
    const auto place = static_cast<double>(layer.position);
    // A layer that is all error still gets a sliver to point at.
    svg += rectangle(
        rank < worst_marked ? "worst" : "bar", x(place + 0.12), x(place + 0.88),
        y(std::max(layer.local_sqnr_db, 1.0)), y(0),
        cat(layer.node, ": ", decibel_text(layer.local_sqnr_db), ", ", blame_text(layer)));
  }
  std::ranges::sort(layers, {}, &LayerError::position);
  svg += "<polyline points='";
  for (const LayerError& layer : layers) {
    if (!layer.cumulative_sqnr_db) continue;
    svg += cat(px(x(layer.position + 0.5)), ',', px(y(*layer.cumulative_sqnr_db)), ' ');
  }
  return cat(svg, "'/>", label(x(0), kHeight - 6, "start", "first layer"),
             label(kWidth, kHeight - 6, "end", "last layer"), "</svg>");
}

std::string histogram_chart(const HistogramPicture& picture) {
  constexpr int kWidth = 300;
  constexpr int kHeight = 110;
  const Range observed = picture.observed;
  const Axis x{std::min(observed.min, picture.chosen.min),
               std::max(observed.max, picture.chosen.max), 0, kWidth};
  const Axis y{0, std::log1p(std::ranges::max(picture.counts)), kHeight - 20, 6};

  std::string svg = open_svg(kWidth, kHeight, "Histogram of the input");
  svg += rectangle("chosen", x(picture.chosen.min), x(picture.chosen.max), 0, y(0));
  const double step = (static_cast<double>(observed.max) - observed.min) / picture.counts.size();
  for (size_t bin = 0; bin < picture.counts.size(); ++bin) {
    if (picture.counts[bin] == 0) continue;
    const double left = observed.min + bin * step;
    svg += rectangle("bar", x(left), x(left + step), y(std::log1p(picture.counts[bin])), y(0));
  }
  return cat(svg, label(0, kHeight - 5, "start", short_number(x.low)),
             label(kWidth, kHeight - 5, "end", short_number(x.high)), "</svg>");
}

}  // namespace onnxquant
