#include "export_folder.h"

#include <nlohmann/json.hpp>

#include "onnxquant/io/model_file.h"
#include "onnxquant/passes/prepare.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/log.h"
#include "onnxquant/support/mapped_file.h"
#include "onnxquant/system/paths.h"

namespace onnxquant {
namespace {

using Json = nlohmann::json;

std::string path_of(const Model& model) {
  return model.source_files.empty() ? "" : model.source_files[0];
}

std::string replaced(std::string text, std::string_view old, std::string_view with) {
  const size_t start = text.find(old);
  return start == text.npos ? text : text.replace(start, old.size(), with);
}

std::string path_beside(const Model& model, const std::string& name) {
  return os::path_in(os::folder_of(path_of(model)), name);
}

bool is_beside(const Model& model, const std::string& name) {
  const std::string own = path_of(model);
  return !own.empty() && name != os::name_of(own) && os::is_file(path_beside(model, name));
}

std::unique_ptr<Model> load_first_of(const Model& decoder, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (!is_beside(decoder, name)) continue;
    try {
      std::unique_ptr<Model> model = load_model(path_beside(decoder, name));
      prepare(*model);
      return model;
    } catch (const Error& error) {
      log_warning(cat("ignoring ", quote(name), " beside the decoder: ", error.what()));
    }
  }
  return nullptr;
}

/// No object if the file is absent or damaged, and an error if it may not be read. Hugging Face's
/// repositories keep their models in a folder below it.
Json read_json(const Model& decoder, std::string name) {
  const std::string folder = os::folder_of(path_of(decoder));
  if (!is_beside(decoder, name) && os::name_of(folder) == "onnx") name.insert(0, "../");
  if (!is_beside(decoder, name)) return {};
  return Json::parse(MappedFile(path_beside(decoder, name)).bytes(), nullptr, false);
}

Json member(const Json& json, std::string_view key) {
  return json.is_object() && json.contains(key) ? json.at(key) : Json();
}

Json first_of(const Json& json) { return json.is_array() && !json.empty() ? json[0] : json; }

}  // namespace

std::unique_ptr<Model> load_encoder_beside(const Model& decoder) {
  const std::string own = os::name_of(path_of(decoder));
  if (own.find("decoder") == own.npos) return load_first_of(decoder, {"encoder_model.onnx"});
  const std::string plain = replaced(replaced(own, "_with_past", ""), "_merged", "");
  return load_first_of(decoder, {replaced(plain, "decoder", "encoder"), "encoder_model.onnx"});
}

std::unique_ptr<Model> load_first_step_beside(const Model& decoder) {
  return load_first_of(decoder, {replaced(os::name_of(path_of(decoder)), "_with_past", ""),
                                 "decoder_model.onnx", "decoder_model_merged.onnx"});
}

std::optional<int64_t> special_token(const Model& decoder, std::string_view key,
                                     int64_t vocabulary) {
  for (const char* name : {"generation_config.json", "config.json", "genai_config.json"}) {
    const Json config = read_json(decoder, name);
    for (const Json& section : {config, member(config, "model")}) {
      const Json token = first_of(member(section, key));
      if (token.is_number_unsigned() && token < vocabulary) return token.get<int64_t>();
    }
  }
  return {};
}

bool marks_the_start(const Model& decoder) {
  const Json step = member(read_json(decoder, "tokenizer.json"), "post_processor");
  const Json steps = member(step, "processors");
  for (const Json& each : steps.is_array() ? steps : Json::array({step})) {
    if (first_of(member(each, "single")).contains("SpecialToken")) return true;
  }
  return member(read_json(decoder, "tokenizer_config.json"), "add_bos_token") == true;
}

}  // namespace onnxquant
