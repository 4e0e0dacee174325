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
void write_report(const Report& report, const std::string& path);

}  // namespace onnxquant
