#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "onnxquant/report/report.h"

namespace onnxquant {

/// Makes any text safe inside an element or a quoted attribute.
std::string escape_html(std::string_view text);

/// Inline SVG: each layer's own SQNR as a bar, and the cumulative SQNR as a line.
std::string layer_chart(std::vector<LayerError> layers, size_t worst_marked);

/// Inline SVG: counts on a logarithmic scale, over the chosen range.
std::string histogram_chart(const HistogramPicture& picture);

}  // namespace onnxquant
