#include "onnxquant/report/report_file.h"

#include "onnxquant/support/error.h"

namespace onnxquant {

void check_report_name(std::string_view path) {
  require<UsageError>(path.ends_with(".json") || path.ends_with(".html"),
                      "expected a name that ends in .json or .html, but got ", quote(path));
}

std::string report_for_file(const Report& report, std::string_view path) {
  return path.ends_with(".json") ? report_json(report) : report_html(report);
}

}  // namespace onnxquant
