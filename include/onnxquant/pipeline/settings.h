// Internal header: not installed, and free to change.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onnxquant/pipeline/commands.h"

namespace onnxquant {

/// All that a user can set, by flag or in a config file.
struct Settings {
  QuantizeRequest request;
  std::vector<std::string> reports;
  /// 0 means every core.
  int threads = 0;
};

/// One option: the flag --NAME, and the key NAME in a config file.
struct Setting {
  enum class Kind {
    kSwitch,
    kValue,
    /// In a config file, relative to that file.
    kPath,
    /// Each use adds to the earlier ones.
    kRepeated,
    kRepeatedPath,
  };
  /// Commands take whole groups.
  enum class Group { kSamples, kImages, kNodes, kCalibration, kEvidence, kOutput, kResources };

  std::string_view name;
  Kind kind;
  Group group;
  std::string_view value_name;
  std::string_view help;
  /// Throws UsageError with what was expected. A switch gets "true" or "false".
  void (*apply)(Settings&, std::string_view text);
};

std::span<const Setting> all_settings();
/// Null if there is none.
const Setting* find_setting(std::string_view name);

}  // namespace onnxquant
