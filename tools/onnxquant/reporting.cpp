#include <chrono>

#include "commands.h"
#include "onnxquant/report/report_file.h"
#include "onnxquant/report/summary.h"
#include "onnxquant/support/atomic_file.h"
#include "onnxquant/support/log.h"

namespace onnxquant {

ExitCode run_reporting(Command& command, FunctionRef<Report()> work) {
  const Settings& settings = command.settings();
  for (const std::string& path : settings.reports) {
    for (const std::string& other :
         {settings.request.input, settings.request.output, command.config_path()}) {
      check_output_path(path, other);
    }
  }
  const auto start = std::chrono::steady_clock::now();
  Report report = work();
  report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();

  for (const std::string& path : settings.reports) write_report(report, path);
  print_result(summary_text(report));
  for (const std::string& warning : report.warnings) log_warning(warning);
  if (!report.gate_missed) return kDone;
  log_error(gate_text(report));
  return kGateMissed;
}

}  // namespace onnxquant
