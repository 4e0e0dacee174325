#include "onnxquant/support/log.h"

#include <spdlog/logger.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <atomic>
#include <memory>

#include "onnxquant/support/terminal.h"

namespace onnxquant {
namespace {

std::atomic<Verbosity> current_verbosity = Verbosity::kNormal;

void write(spdlog::level::level_enum level, std::string_view message) {
  static const auto logger = [] {
    auto made = std::make_unique<spdlog::logger>(
        "onnxquant", std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
    // Lines end alike on every system.
    made->set_formatter(std::make_unique<spdlog::pattern_formatter>(
        "%^%l%$: %v", spdlog::pattern_time_type::utc, "\n"));
    made->set_level(spdlog::level::debug);
    return made;
  }();
  logger->log(level, spdlog::string_view_t(printable(message)));
}

}  // namespace

void set_verbosity(Verbosity verbosity) { current_verbosity = verbosity; }

Verbosity verbosity() { return current_verbosity; }

void log_debug(std::string_view message) {
  if (verbosity() == Verbosity::kVerbose) write(spdlog::level::debug, message);
}

void log_info(std::string_view message) {
  if (verbosity() != Verbosity::kQuiet) write(spdlog::level::info, message);
}

void log_warning(std::string_view message) { write(spdlog::level::warn, message); }

void log_error(std::string_view message) { write(spdlog::level::err, message); }

}  // namespace onnxquant
