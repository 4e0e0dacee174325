#include <chrono>

#include "commands.h"
#include "onnxquant/report/report_file.h"
#include "onnxquant/report/summary.h"
#include "onnxquant/report/verdict.h"
#include "onnxquant/support/log.h"

namespace onnxquant {

ExitCode run_reporting(Command& command, FunctionRef<Report()> work) {
  const Settings& settings = command.settings();
  Outputs& outputs = command.outputs();
  for (const std::string& path : settings.reports) outputs.claim(path, FileKind::kReport);
  const auto start = std::chrono::steady_clock::now();
  Report report = work();
  report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();

  for (const std::string& path : settings.reports) {
    outputs.write(path, report_for_file(report, path));
  }
  command.finish(summary_text(report));
  for (const std::string& warning : report.warnings) log_warning(warning);
  if (!report.gate_missed) return kDone;
  log_error(gate_text(report));
  return kGateMissed;
}

}  // namespace onnxquant
