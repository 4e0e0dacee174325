#include "file_listing.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "onnxquant/support/error.h"

namespace onnxquant {
namespace {

namespace fs = std::filesystem;

/// Puts its length before each number, so that plain comparison orders numbers by value.
std::string natural_key(std::string_view name) {
  std::string key;
  for (size_t at = 0; at < name.size();) {
    const size_t end = std::min(name.find_first_not_of("0123456789", at), name.size());
    if (end == at) {
      key += name[at++];
      continue;
    }
    const size_t start = std::min(name.find_first_not_of('0', at), end);
    key += cat('0', static_cast<char>(end - start), name.substr(start, end - start));
    at = end;
  }
  return key;
}

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

bool is_hidden(const fs::path& path) {
  const std::string name = path.filename();
  return name.starts_with('.') || name == "__MACOSX" || name == "@eaDir";
}

class Lister {
 public:
  FileListing listing;

  void add_file(const fs::path& path) {
    const std::string extension = lower_case(path.extension().string());
    const std::string stem = path.stem();
    const bool is_labels =
        listing.is_folder && is_one_of(lower_case(stem), {"label", "labels", "targets"});
    if (is_one_of(extension, {".npy", ".npz"}) && !is_labels) {
      listing.arrays.push_back(path);
    } else if (is_one_of(extension, {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".bmp",
                                     ".tif", ".tiff"})) {
      listing.images.push_back(path);
    } else if (extension == ".pb" && stem.starts_with("input_")) {
      add_test_data(path.has_parent_path() ? path.parent_path() : ".");
      ++listing.test_data_files;
    } else {
      if (is_one_of(extension, {".gif", ".heic", ".avif", ".ppm", ".pgm"})) {
        listing.unread_images.push_back(path);
      }
      ++listing.skipped;
    }
  }

  void add_folder(const fs::path& folder) {
    // Links may lead to a folder twice, or in a circle.
    if (!seen_folders_.insert(fs::canonical(folder)).second) return;
    if (is_test_data_set(folder)) add_test_data(folder);
    std::set<std::pair<std::string, fs::path>> entries;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      entries.emplace(natural_key(entry.path().filename().string()), entry.path());
    }
    for (const auto& [key, path] : entries) {
      std::error_code ignored;
      if (is_hidden(path)) {
        ++listing.skipped;
      } else if (fs::is_directory(path, ignored)) {
        add_folder(path);
      } else {
        add_file(path);
      }
    }
  }

 private:
  void add_test_data(const fs::path& folder) {
    if (seen_test_data_.insert(folder).second) listing.test_data.push_back(folder);
  }

  std::set<fs::path> seen_folders_;
  std::set<fs::path> seen_test_data_;
};

}  // namespace

bool is_test_data_set(const fs::path& folder) {
  return folder.filename().string().starts_with("test_data_set_");
}

FileListing list_files(const std::string& path) {
  Lister lister;
  try {
    require(fs::exists(path), "cannot read ", quote(path), ": there is no such file or folder");
    lister.listing.is_folder = fs::is_directory(path);
    if (lister.listing.is_folder) {
      lister.add_folder(path);
    } else {
      lister.add_file(path);
    }
  } catch (const fs::filesystem_error& error) {
    fail("cannot read ", quote(error.path1().string()), ": ", error.code().message());
  }
  // A test_data_set_N folder may hold samples of another kind.
  FileListing& found = lister.listing;
  if (found.test_data_files == 0 && !(found.arrays.empty() && found.images.empty()))
    found.test_data.clear();
  return found;
}

}  // namespace onnxquant
