// Internal header: not installed, and free to change.
#pragma once

#include <string>
#include <string_view>

#include "onnxquant/report/report.h"

namespace onnxquant {

std::string report_json(const Report& report);
/// One page that loads nothing and runs no script.
std::string report_html(const Report& report);

/// Throws UsageError unless the name ends in .json or .html.
void check_report_name(std::string_view path);
/// JSON or HTML, as the name says.
std::string report_for_file(const Report& report, std::string_view path);

}  // namespace onnxquant
