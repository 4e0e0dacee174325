#include "command.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <utility>

#include "onnxquant/compute/isa.h"
#include "onnxquant/pipeline/config.h"
#include "onnxquant/pipeline/setting_values.h"
#include "onnxquant/quant/plan/cost_file.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/log.h"
#include "onnxquant/support/mapped_file.h"
#include "onnxquant/support/parallel.h"
#include "onnxquant/support/terminal.h"
#include "onnxquant/system/program.h"

namespace onnxquant {
namespace {

std::string heading_of(Setting::Group group) {
  switch (group) {
    case Setting::Group::kSamples:
    case Setting::Group::kImages:
      return "SAMPLES";
    case Setting::Group::kNodes:
    case Setting::Group::kIntegers:
    case Setting::Group::kBlocks:
    case Setting::Group::kTuning:
    case Setting::Group::kCalibration:
      return "QUANTIZATION";
    case Setting::Group::kEvidence:
    case Setting::Group::kOutput:
      return "EVIDENCE";
    case Setting::Group::kSpeed:
    case Setting::Group::kRuntime:
      return "SPEED";
    default:
      return "OPTIONS";
  }
}

}  // namespace

Command::Command(CLI::App& program, std::string_view name, std::string_view summary,
                 std::string_view examples)
    : app_(program.add_subcommand(std::string(name), std::string(summary))) {
  app_->footer(cat("Examples:\n", examples));
  add_option("-q,--quiet", Arity::kSwitch, "", "Log only warnings and errors",
             [](const std::string&) { set_verbosity(Verbosity::kQuiet); });
  // ONNX Runtime's preprocess takes a level after --verbose, so there it is another option.
  add_option(name == "preprocess" ? "-v" : "-v,--verbose", Arity::kSwitch, "", "Log each step",
             [](const std::string&) { set_verbosity(Verbosity::kVerbose); });
  add_settings({Setting::Group::kResources});
}

void Command::add_argument(std::string_view name, std::string_view help, std::string& value) {
  app_->add_option(std::string(name), value, std::string(help))->type_name("");
}

void Command::add_arguments(std::string_view name, std::string_view help,
                            std::vector<std::string>& values) {
  app_->add_option(std::string(name), values, std::string(help))->type_name("")->required();
  deferred_.emplace_back([&values] {
    for (const std::string& argument : std::exchange(values, {})) {
      std::ranges::move(os::expand_wildcards(argument), std::back_inserter(values));
    }
  });
}

void Command::require_argument(std::string_view name, const std::string& value) const {
  require<UsageError>(!value.empty(), name, " is required; see `onnxquant ", app_->get_name(),
                      " --help`");
}

void Command::add_option(std::string_view flags, Arity arity, std::string_view value_name,
                         std::string_view help, Handler handler) {
  CLI::Option* option = arity == Arity::kSwitch ? app_->add_flag(std::string(flags))
                                                : app_->add_option(std::string(flags));
  option->description(std::string(help))->group(help.empty() ? "" : heading_)->take_all();
  if (arity != Arity::kSwitch) option->type_name(std::string(value_name));
  if (arity == Arity::kList) option->expected(1, -1)->allow_extra_args();
  deferred_.emplace_back([option, handler = std::move(handler)] {
    try {
      for (const std::string& text : option->results()) handler(text);
    } catch (const UsageError& error) {
      fail<UsageError>("--", option->get_single_name(), ": ", error.what());
    }
  });
}

void Command::after_option(std::string_view flag, std::function<void()> step) {
  deferred_.emplace_back([this, flag, step = std::move(step)] {
    if (was_given(flag)) step();
  });
}

bool Command::was_given(std::string_view flag) const { return app_->count(std::string(flag)) > 0; }

void Command::add_switch(std::string_view flags, std::string_view help, bool& value) {
  add_option(flags, Arity::kSwitch, "", help,
             [&value](const std::string& text) { value = parse_switch(text); });
}

void Command::add_settings(std::initializer_list<Setting::Group> groups,
                           std::string_view samples_flag) {
  groups_.insert(groups_.end(), groups);
  for (const Setting& setting : all_settings()) {
    if (std::ranges::count(groups, setting.group) == 0) continue;
    heading_ = heading_of(setting.group);
    add_setting(setting.name, setting.name == "calib" ? samples_flag : "");
  }
  heading_ = "OPTIONS";
}

void Command::add_setting(std::string_view name, std::string_view flag) {
  const Setting& setting = *find_setting(name);
  add_option(flag.empty() ? cat("--", name) : std::string(flag),
             setting.kind == Setting::Kind::kSwitch ? Arity::kSwitch : Arity::kValue,
             setting.value_name, setting.help,
             [this, &setting](const std::string& text) { set(setting.name, text); });
}

void Command::add_config_option() {
  app_->add_option("--config", config_, "Options and per-node overrides as JSON; flags win")
      ->type_name("FILE");
}

void Command::set(std::string_view setting, std::string_view text) {
  give_setting(*find_setting(setting), text, Settings::Source::kFlag, settings_);
}

bool Command::was_chosen() const { return app_->parsed(); }

ExitCode Command::run() {
  if (!config_.empty()) apply_config(MappedFile(config_).bytes(), config_, settings_);
  for (const auto& handle : deferred_) handle();
  outputs_.protect(config_);
  // The config file's `stats` is an input of `static`, and may be the output of `calibrate`.
  for (const auto& [name, path] : settings_.input_paths) {
    if (std::ranges::count(groups_, find_setting(name)->group) == 0) continue;
    outputs_.protect(path);
    if (name == "costs")
      settings_.request.quant.costs = parse_costs(MappedFile(path).bytes(), path);
  }
  set_thread_count(settings_.threads);
  log_debug(cat("computing with ", compute::active_isa()));
  return action_(*this);
}

ExitCode Command::finish(std::string_view result) {
  // A closed pipe must not end the process halfway through the commit.
  if (!outputs_.empty()) os::survive_closed_pipes();
  outputs_.commit([&] { print_result(result); });
  return kDone;
}

}  // namespace onnxquant
