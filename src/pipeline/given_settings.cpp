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

void check_percentile(const Settings& settings) {
  const QuantOptions& quant = settings.request.quant;
  const bool is_used =
      quant.ranges.method == Method::kPercentile ||
      std::ranges::count(quant.overrides, Method::kPercentile, &NodeOverride::method) > 0;
  const bool is_overruled = is_flag(settings, "method") && !is_flag(settings, "percentile");
  require<UsageError>(
      !settings.given.contains("percentile") || is_used || is_overruled,
      "--percentile applies only to --method percentile; add that, or leave it out");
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
    settings.input_paths.emplace_back(text);
  }
  const bool was_per_channel = settings.request.quant.per_channel;
  setting.apply(settings, text);
  require<UsageError>(setting.name != "per-tensor" || !is_flag(settings, "per-channel") ||
                          settings.request.quant.per_channel == was_per_channel,
                      "it contradicts --per-channel");
  settings.given[setting.name] = source;
}

void check_settings_take_effect(const Settings& settings) {
  check_percentile(settings);
  warn_of_unread_samples(settings);
}

}  // namespace onnxquant
