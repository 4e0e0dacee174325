// A setting does something, or the user hears why not.
#include <algorithm>

#include "onnxquant/pipeline/settings.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/log.h"

namespace onnxquant {
namespace {

using enum Settings::Source;

bool is_flag(const Settings& settings, std::string_view name) {
  const auto found = settings.given.find(name);
  return found != settings.given.end() && found->second == kFlag;
}

/// A flag may choose another method than the config file's, whose settings then go with it.
void require_method(const Settings& settings, std::string_view name, bool is_met,
                    std::string_view advice) {
  const bool is_overruled = is_flag(settings, "method") && !is_flag(settings, name);
  require<UsageError>(is_met || is_overruled || !settings.given.contains(name), advice);
}

void check_methods(const Settings& settings) {
  const QuantOptions& quant = settings.request.quant;
  require_method(
      settings, "percentile",
      quant.ranges.method == Method::kPercentile ||
          std::ranges::count(quant.overrides, Method::kPercentile, &NodeOverride::method) > 0,
      "--percentile applies only to --method percentile; add that, or leave it out");
  require_method(
      settings, "effort",
      quant.effort != Effort::kBest || quant.ranges.method == Method::kAuto || quant.keep_sqnr_db,
      "--effort best tunes only under --method auto; leave out one of the two");
}

/// Only of flags: a config file also serves `calibrate`.
void warn_of_unread_samples(const Settings& settings) {
  const QuantizeRequest& request = settings.request;
  const bool has_samples = !request.samples.path.empty();
  const bool runs_samples = request.quant.effort != Effort::kFast || request.min_sqnr_db;
  if (request.statistics.empty() || (has_samples && runs_samples)) return;
  for (const Setting& setting : all_settings()) {
    const bool is_for_samples =
        setting.group == Setting::Group::kSamples || setting.group == Setting::Group::kImages;
    if (!is_for_samples || !is_flag(settings, setting.name)) continue;
    log_warning(cat("--", setting.name, " has no effect: the ranges come from --stats, and ",
                    has_samples ? "--effort fast runs no sample" : "there is no --calib"));
  }
}

}  // namespace

void give_setting(const Setting& setting, std::string_view text, Settings::Source source,
                  Settings& settings) {
  if (setting.kind == Setting::Kind::kPath) {
    require<UsageError>(!is_flag(settings, setting.name),
                        "it is given twice, and only one path can be read");
    settings.input_paths[setting.name] = text;
  }
  const bool was_per_channel = settings.request.quant.per_channel;
  setting.apply(settings, text);
  require<UsageError>(setting.name != "per-tensor" || !is_flag(settings, "per-channel") ||
                          settings.request.quant.per_channel == was_per_channel,
                      "it contradicts --per-channel");
  settings.given[setting.name] = source;
}

void check_settings_take_effect(const Settings& settings) {
  check_methods(settings);
  warn_of_unread_samples(settings);
}

}  // namespace onnxquant
