#include "source_files.h"

#include <algorithm>

#include "onnxquant/io/model_file.h"
#include "onnxquant/support/error.h"
#include "onnxquant/support/hash.h"
#include "onnxquant/system/failure.h"
#include "onnxquant/system/paths.h"

namespace onnxquant {
namespace {

std::shared_ptr<const MappedFile> map_file(const std::string& path) {
  auto file = std::make_shared<const MappedFile>(path);
  require(!file->bytes().starts_with("version https://git-lfs"), quote(path),
          " is a Git LFS pointer, not the file itself; fetch that with 'git lfs pull'");
  return file;
}

}  // namespace

SourceFiles::SourceFiles(const std::string& model_path)
    : model_file_(map_file(model_path)), paths_{model_path} {}

std::string SourceFiles::resolve(const std::string& location) const {
  const auto require_inside = [&](bool inside) {
    require(inside, "its external data ", quote(location),
            " is outside the model's folder; save the model with its data beside it");
  };
  require(!location.empty() && location.find('\0') == std::string::npos,
          "its external data has no valid location");
  require_inside(os::stays_below(location));

  const std::string& model = paths_.front();
  std::string path = os::path_in(os::folder_of(model), os::normal_path(location));
  try {
    const std::string target = os::real_path(path);
    // In a Hugging Face cache, the model and its data are both links into one folder of blobs.
    require_inside(os::is_inside(target, os::path_in(os::folder_of(model), ".")) ||
                   os::is_inside(target, os::folder_of(os::real_path(model))));
  } catch (const os::Failure& failure) {
    fail("cannot read its external data ", quote(path), ": ", failure.what(),
         "; that file must be copied along with the model");
  }
  return path;
}

FileRegion SourceFiles::external_data(const std::string& location, uint64_t offset,
                                      uint64_t length) {
  std::shared_ptr<const MappedFile>& file = data_files_[location];
  if (!file) file = map_file(paths_.emplace_back(resolve(location)));
  const std::string_view all = file->bytes();
  require(offset <= all.size() && length <= all.size() - offset, "its external data ",
          quote(location), " has only ", all.size(), " bytes, too few for ", length, " at offset ",
          offset, "; that file is truncated or belongs to another model");
  return {file, all.substr(offset, length)};
}

bool is_source_file(const Model& model, const std::string& path) {
  return std::ranges::any_of(model.source_files, [&](const std::string& source) {
    return os::is_same_file(path, source);
  });
}

uint64_t source_bytes(const Model& model) {
  uint64_t total = 0;
  for (const std::string& path : model.source_files) total += MappedFile(path).bytes().size();
  return total;
}

std::string source_hash(const Model& model) {
  // Part of the hash's definition: stored statistics depend on it.
  constexpr size_t kPieceBytes = size_t{4} << 20;
  uint64_t hash = 0;
  for (const std::string& path : model.source_files) {
    const MappedFile file(path);
    for (size_t at = 0; at < file.bytes().size(); at += kPieceBytes) {
      const std::string_view piece = file.bytes().substr(at, kPieceBytes);
      hash = hash_bytes(piece, hash);
      evict_if_mapped(piece);
    }
  }
  std::string digits;
  for (int shift = 60; shift >= 0; shift -= 4) digits += "0123456789abcdef"[hash >> shift & 15];
  return digits;
}

}  // namespace onnxquant
