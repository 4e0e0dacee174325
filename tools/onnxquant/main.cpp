#include <CLI/CLI.hpp>
#include <new>

#include "commands.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/log.h"
#include "onnxquant/support/version.h"
#include "onnxquant/system/program.h"

namespace onnxquant {
namespace {

constexpr const char* kFooter = R"(Examples:
  onnxquant static --calib samples/ model.onnx model.int8.onnx
  onnxquant static --help

Exit codes: 0 done, 1 bad input or I/O, 2 usage, 3 a gate missed.)";

int run_program(int argc, char** argv) {
  CLI::App program("Quantizes ONNX models.", "onnxquant");
  program.set_version_flag("--version", cat("onnxquant ", version()));
  program.require_subcommand(0, 1)->footer(kFooter);
  // On Windows it would take a node's name, such as /layer1, for an option.
  program.allow_windows_style_options(false);
  program.get_formatter()->enable_footer_formatting(false);
  program.get_formatter()->right_column_width(68);

  std::vector<CommandPointer> commands;
  for (const auto make :
       {make_static_command, make_dynamic_command, make_weights_command, make_preprocess_command,
        make_calibrate_command, make_merge_command, make_compare_command, make_bench_command,
        make_profile_command, make_inspect_command, make_run_command, make_operators_command}) {
    commands.push_back(make(program));
  }
  try {
    program.parse(argc, program.ensure_utf8(argv));
  } catch (const CLI::Success& request) {
    return program.exit(request);
  } catch (const CLI::ParseError& error) {
    fail<UsageError>(error.what(), "; see --help");
  }
  for (const CommandPointer& command : commands) {
    if (command->was_chosen()) return command->run();
  }
  std::cerr << program.help();
  return kBadUsage;
}

}  // namespace
}  // namespace onnxquant

int main(int argc, char** argv) {
  using namespace onnxquant;
  os::start_program();
  try {
    return run_program(argc, argv);
  } catch (const UsageError& error) {
    log_error(error.what());
    return kBadUsage;
  } catch (const Error& error) {
    log_error(error.what());
  } catch (const std::bad_alloc&) {
    log_error("out of memory; fewer --threads or smaller samples need less");
  } catch (const std::exception& error) {
    log_error(cat("internal error: ", error.what()));
  }
  return kBadInput;
}
