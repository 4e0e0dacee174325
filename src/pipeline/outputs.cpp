#include "onnxquant/pipeline/outputs.h"

#include <algorithm>

#include "file_kinds.h"
#include "onnxquant/support/error.h"
#include "onnxquant/system/paths.h"

namespace onnxquant {
namespace {

[[noreturn]] void refuse_input(const std::string& output, const std::string& input) {
  fail("the output ", quote(output), " is the same file as the input ", quote(input),
       "; choose another name");
}

[[noreturn]] void refuse_kind(const std::string& path, std::string_view found, FileKind kind) {
  fail(quote(path), " is ", found, ", which would be lost under ", describe(kind),
       "; choose another name, or delete that file first");
}

/// An empty file is what mktemp leaves. One that has only the name of its kind is damaged, or a
/// Git LFS pointer.
bool may_replace(const std::string& path, FileKind found, FileKind kind) {
  if (found != FileKind::kText && found != FileKind::kOther) return found == kind;
  if (kind == FileKind::kExternalData) return found == FileKind::kOther;
  return (kind == FileKind::kModel && path.ends_with(".onnx")) ||
         (kind == FileKind::kStatistics && path.ends_with(".stats"));
}

/// Null if there is no model that loads.
std::unique_ptr<Model> model_at(const std::string& path) {
  try {
    return load_model(path);
  } catch (const Error&) {
    return nullptr;
  }
}

bool refers_to(const std::string& model_path, const std::string& data_path) {
  const std::unique_ptr<Model> model = model_at(model_path);
  return model && is_source_file(*model, data_path);
}

}  // namespace

void Outputs::protect(const std::string& input) {
  if (!os::is_file(input)) return;
  const std::string identity = os::identity_of(input);
  for (const auto& [place, claim] : claims_) {
    if (os::identity_of(claim.first) == identity) refuse_input(claim.first, input);
  }
  inputs_.emplace(identity, input);
}

void Outputs::protect(const Model& input) {
  for (const std::string& path : input.source_files) protect(path);
}

void Outputs::reserve(const std::string& path, FileKind kind) {
  const std::string identity = os::identity_of(path);
  if (inputs_.contains(identity)) refuse_input(path, inputs_[identity]);
  const AtomicFile trial(path);
  const auto& [other, other_kind] =
      claims_.try_emplace(os::place_of(path), path, kind).first->second;
  require(other_kind == kind, "the outputs ", quote(other), " and ", quote(path),
          " are the same file; choose another name for one");
}

void Outputs::claim(const std::string& path, FileKind kind) {
  reserve(path, kind);
  const std::optional<FileKind> found = kind_of_file(path);
  if (found && !may_replace(path, *found, kind)) refuse_kind(path, describe(*found), kind);
}

void Outputs::claim_model(const std::string& path, const Model& input, const SaveOptions& options) {
  protect(input);
  claim(path, FileKind::kModel);
  if (kind_of_file(path) == FileKind::kModel) {
    // One that does not load, as when its data is away, may well be the float model.
    std::unique_ptr<Model> earlier = model_at(path);
    if (!earlier) earlier = std::make_unique<Model>();
    require(!is_less_quantized(*earlier, input), quote(input.source_files[0]),
            " is quantized already, and the output ", quote(path),
            " would replace a model that is less so. The input comes first and the output last; ",
            "if the order is right, delete the output first");
  }
  if (options.external_data) claim_external_data(path);
}

/// Raw weights have no signature, so they are known by the model that refers to them.
void Outputs::claim_external_data(const std::string& model_path) {
  const std::string path = external_data_path(model_path);
  reserve(path, FileKind::kExternalData);
  if (!kind_of_file(path) || refers_to(model_path, path)) return;
  claim(path, FileKind::kExternalData);
  const std::string folder = os::folder_of(os::absolute_path(path));
  for (const std::string& name : os::readable_names_in(folder)) {
    const bool is_other = name.ends_with(".onnx") && name != os::name_of(model_path);
    if (is_other && refers_to(os::path_in(folder, name), path)) {
      refuse_kind(path, "the external data of " + quote(name), FileKind::kExternalData);
    }
  }
}

void Outputs::write(const std::string& path, FunctionRef<void(AtomicFile&)> contents) {
  files_.add(path, contents);
}

void Outputs::write(const std::string& path, std::string_view bytes) {
  write(path, [&](AtomicFile& file) { file.write(bytes); });
}

uint64_t Outputs::write_model(const Model& model, const std::string& path,
                              const SaveOptions& options) {
  const uint64_t bytes = stage_model(model, path, options, files_);
  // A model over 2 GB has external data unasked.
  if (!options.external_data && files_.holds(external_data_path(path))) claim_external_data(path);
  return bytes;
}

}  // namespace onnxquant
