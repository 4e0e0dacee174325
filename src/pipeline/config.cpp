#include "onnxquant/pipeline/config.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "onnxquant/pipeline/setting_values.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/limits.h"
#include "onnxquant/system/paths.h"

namespace onnxquant {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kConfigVersion = 1;

/// min_sqnr and min-sqnr are the same key.
std::string flag_name(std::string key) {
  std::ranges::replace(key, '_', '-');
  return key;
}

Json parse(std::string_view text) {
  // The library lets a repeated key replace the earlier one in silence.
  std::vector<std::set<std::string>> keys;
  const auto check = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    require(depth <= limits::kNestingDepth, "it is nested too deeply");
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key) {
      const auto key = parsed.get<std::string>();
      require(keys.back().insert(flag_name(key)).second, quote(key), " is set twice");
    }
    return true;
  };
  try {
    return Json::parse(text, check, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail("it is not JSON in UTF-8:", message.substr(message.find(']') + 1));
  }
}

std::string scalar_text(const Json& value) {
  require(value.is_primitive() && !value.is_null(), "expected a string, a number, true or false");
  if (value.is_string()) return value.get<std::string>();
  // Some writers spell every number with a fraction.
  std::string text = value.dump();
  return text.ends_with(".0") ? text.substr(0, text.size() - 2) : text;
}

std::vector<std::string> item_texts(const Json& value) {
  if (!value.is_array()) return {scalar_text(value)};
  std::vector<std::string> texts;
  for (const Json& item : value) texts.push_back(scalar_text(item));
  return texts;
}

/// Visits the keys that are not null, and names the key in any error.
void for_each_key(const Json& object, FunctionRef<void(const std::string&, const Json&)> visit) {
  require(object.is_object(), "expected an object in braces");
  for (const auto& [key, value] : object.items()) {
    try {
      if (!value.is_null()) visit(flag_name(key), value);
    } catch (const Error& error) {
      fail(quote(key), ": ", error.what());
    }
  }
}

NodeOverride parse_override(const Json& object) {
  NodeOverride result;
  for_each_key(object, [&](const std::string& key, const Json& value) {
    const std::string text = join(item_texts(value));
    if (key == "match") {
      result.pattern = scalar_text(value);
    } else if (key == "quantize") {
      result.quantize = parse_switch(text);
    } else if (key == "method") {
      result.method = parse_method(text);
    } else if (key == "per-channel") {
      result.per_channel = parse_switch(text);
    } else if (key == "activations") {
      result.activations = parse_activations(text);
    } else if (key == "weights") {
      result.weights = parse_weights(text);
    } else if (key == "input-range") {
      const std::vector<float> ends = parse_numbers(text);
      require(value.is_array() && ends.size() == 2 && ends[0] < ends[1],
              "expected [min, max] with min below max");
      result.input_range = Range{ends[0], ends[1]};
    } else {
      fail(
          "no such key; there are match, quantize, method, per-channel, activations, weights and "
          "input-range");
    }
  });
  require(!result.pattern.empty(), "each entry needs a 'match'");
  return result;
}

void apply_setting(const Setting& setting, const Json& value, const std::string& path,
                   Settings& settings) {
  using enum Setting::Kind;
  std::vector<std::string> texts = item_texts(value);
  if (setting.kind == kPath) texts = {scalar_text(value)};
  if (setting.kind == kValue || setting.kind == kSwitch) texts = {join(texts)};
  for (std::string& text : texts) {
    if (setting.kind == kPath || setting.kind == kRepeatedPath) {
      require(!text.empty(), "the path is empty");
      text = os::path_in(os::folder_of(path), text);
    }
    give_setting(setting, text, Settings::Source::kConfig, settings);
  }
}

void apply_root(const Json& root, const std::string& path, Settings& settings) {
  if (root.is_object() && root.contains("version")) {
    const std::string version = scalar_text(root["version"]);
    require(version == cat(kConfigVersion), "it has version ", quote(version),
            ", and this release reads version ", kConfigVersion, "; upgrade onnxquant");
  }
  for_each_key(root, [&](const std::string& key, const Json& value) {
    if (key == "nodes") {
      require(value.is_array(), "expected a list in square brackets");
      for (const Json& entry : value) {
        settings.request.quant.overrides.push_back(parse_override(entry));
      }
    } else if (const Setting* setting = find_setting(key)) {
      apply_setting(*setting, value, path, settings);
    } else {
      require(key == "version",
              "no such key; the keys are the options of `onnxquant static` and `weights`, ",
              "'nodes' and 'version'");
    }
  });
}

}  // namespace

void apply_config(std::string_view text, const std::string& path, Settings& settings) {
  try {
    apply_root(parse(text), path, settings);
  } catch (const Error& error) {
    fail("the config file ", quote(path), ": ", error.what());
  }
}

}  // namespace onnxquant
