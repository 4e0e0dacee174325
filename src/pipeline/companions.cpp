#include "companions.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "onnxquant/pattern/decoder.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/log.h"
#include "onnxquant/support/mapped_file.h"
#include "onnxquant/system/paths.h"

namespace onnxquant {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kGenaiConfig = "genai_config.json";
/// What onnxruntime-genai and Hugging Face's libraries read from a model's folder.
constexpr auto kNames = std::to_array<std::string_view>({kGenaiConfig,
                                                         "config.json",
                                                         "generation_config.json",
                                                         "tokenizer.json",
                                                         "tokenizer_config.json",
                                                         "tokenizer.model",
                                                         "special_tokens_map.json",
                                                         "added_tokens.json",
                                                         "vocab.json",
                                                         "vocab.txt",
                                                         "merges.txt",
                                                         "spiece.model",
                                                         "sentencepiece.bpe.model",
                                                         "source.spm",
                                                         "target.spm",
                                                         "normalizer.json",
                                                         "chat_template.jinja",
                                                         "chat_template.json",
                                                         "preprocessor_config.json",
                                                         "processor_config.json",
                                                         "audio_processor_config.json"});

std::string contents_of(const std::string& path) {
  return os::is_file(path) ? std::string(MappedFile(path).bytes()) : "";
}

/// The places at which a genai_config.json names model files.
std::vector<Json*> model_names(Json& config) {
  std::vector<Json*> names;
  if (!config.is_object() || !config["model"].is_object()) return names;
  for (Json& part : config["model"]) {
    if (part.is_object() && part.contains("filename") && part["filename"].is_string()) {
      names.push_back(&part["filename"]);
    }
  }
  return names;
}

bool names_model(const std::string& config_path, const std::string& model) {
  Json config = Json::parse(contents_of(config_path), nullptr, false);
  return std::ranges::any_of(model_names(config),
                             [&](Json* name) { return *name == os::name_of(model); });
}

/// Whether it holds nothing but what a run like this one leaves.
bool is_for_one_model(const std::string& folder, const std::string& model) {
  return std::ranges::all_of(os::readable_names_in(folder), [&](const std::string& name) {
    return name.starts_with('.') || name.starts_with(os::name_of(model)) ||
           std::ranges::count(kNames, name) > 0;
  });
}

}  // namespace

Companions::Companions(const Model& input, const std::string& output, Outputs& outputs) {
  const std::string& source = input.source_files[0];
  const std::string from = os::folder_of(os::absolute_path(source));
  const std::string to = os::folder_of(output);
  const std::string name = os::name_of(output);
  const bool is_genai = os::is_file(os::path_in(from, kGenaiConfig));
  const bool is_export = is_genai || os::is_file(os::path_in(from, "config.json"));
  if (!is_export || !(as_decoder(input) || names_model(os::path_in(from, kGenaiConfig), source)))
    return;

  const std::string folder = os::folder_of(os::absolute_path(output));
  const std::string config = os::path_in(to, kGenaiConfig);
  if (is_genai && os::is_taken(config) && !names_model(config, output)) {
    warnings_.push_back(cat(quote(config), " is left as it is, so ",
                            "onnxruntime-genai will not load ", quote(name),
                            ". Set its \"filename\" to that, or write to a folder of its own"));
    return;
  }
  if (os::is_same_file(from, folder)) return;
  if (name != os::name_of(source) && !is_for_one_model(folder, output)) {
    notes_.emplace_back(
        "the tokenizer and configuration files are not copied, since the output's folder holds "
        "other things; an empty one would get them");
    return;
  }
  std::vector<std::string> differing;
  for (const std::string_view companion : kNames) {
    const std::string original = os::path_in(from, companion);
    if (!os::is_file(original)) continue;
    const std::string copy = os::path_in(to, companion);
    std::string bytes = contents_of(original);
    if (companion == kGenaiConfig) bytes = renamed(bytes, os::name_of(source), output);
    if (!os::is_taken(copy)) {
      outputs.claim(copy, FileKind::kText);
      copies_.emplace_back(copy, std::move(bytes));
    } else if (contents_of(copy) != bytes) {
      differing.push_back(quote(companion));
    }
  }
  if (!copies_.empty()) {
    notes_.push_back(cat("copying ", counted(std::ssize(copies_), "file"),
                         " of the tokenizer and the configuration to ", quote(folder)));
  }
  if (!differing.empty()) {
    warnings_.push_back(cat("the output's folder has its own ", join(differing, 4),
                            ", unlike the input's. Nothing is replaced: check that they belong to "
                            "this model"));
  }
}

std::string Companions::renamed(const std::string& text, const std::string& input,
                                const std::string& output) {
  Json config = Json::parse(text, nullptr, false);
  const std::vector<Json*> names = model_names(config);
  bool has_changed = false;
  for (Json* name : names) {
    // The input may have been quantized beside the file that the configuration names.
    if (*name == input || names.size() == 1) {
      has_changed |= *name != os::name_of(output);
      *name = os::name_of(output);
    } else if (!os::is_file(os::path_in(os::folder_of(output), name->get<std::string>()))) {
      warnings_.push_back(cat(kGenaiConfig, " also names ", quote(name->get<std::string>()),
                              "; copy or quantize it into the output's folder"));
    }
  }
  return has_changed ? config.dump(4, ' ', false, Json::error_handler_t::replace) : text;
}

void Companions::write(Outputs& outputs) const {
  for (const auto& [path, bytes] : copies_) outputs.write(path, bytes);
  for (const std::string& note : notes_) log_info(note);
  for (const std::string& warning : warnings_) log_warning(warning);
}

}  // namespace onnxquant
