#include "file_listing.h"

#include <algorithm>
#include <set>

#include "onnxquant/support/error.h"
#include "onnxquant/system/failure.h"
#include "onnxquant/system/paths.h"

namespace onnxquant {
namespace {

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

bool is_hidden(const std::string& name) {
  return name.starts_with('.') || name == "__MACOSX" || name == "@eaDir";
}

std::string real_path_of(const std::string& path) {
  try {
    return os::real_path(path);
  } catch (const os::Failure& failure) {
    fail("cannot read ", quote(path), ": ",
         failure.is_missing ? "there is no such file or folder" : failure.what());
  }
}

/// Each after its key.
std::set<std::pair<std::string, std::string>> sorted_names_in(const std::string& folder) {
  std::set<std::pair<std::string, std::string>> entries;
  try {
    for (const std::string& name : os::names_in(folder)) entries.emplace(natural_key(name), name);
  } catch (const os::Failure& failure) {
    fail("cannot read ", quote(folder), ": ", failure.what());
  }
  return entries;
}

class Lister {
 public:
  FileListing listing;

  void add_file(const std::string& path) {
    const std::string extension = lower_case(os::extension_of(path));
    const std::string stem = os::stem_of(path);
    const bool is_labels =
        listing.is_folder && is_one_of(lower_case(stem), {"label", "labels", "targets"});
    if (is_one_of(extension, {".npy", ".npz"}) && !is_labels) {
      listing.arrays.push_back(path);
    } else if (is_one_of(extension, {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".bmp",
                                     ".tif", ".tiff"})) {
      listing.images.push_back(path);
    } else if (extension == ".pb" && stem.starts_with("input_")) {
      add_test_data(os::folder_of(path).empty() ? "." : os::folder_of(path));
      ++listing.test_data_files;
    } else {
      if (is_one_of(extension, {".gif", ".heic", ".avif", ".ppm", ".pgm"})) {
        listing.unread_images.push_back(path);
      }
      ++listing.skipped;
    }
  }

  void add_folder(const std::string& folder) {
    // Links may lead to a folder twice, or in a circle.
    if (!seen_folders_.insert(real_path_of(folder)).second) return;
    if (is_test_data_set(folder)) add_test_data(folder);
    for (const auto& [key, name] : sorted_names_in(folder)) {
      const std::string path = os::path_in(folder, name);
      if (is_hidden(name)) {
        ++listing.skipped;
      } else if (os::is_folder(path)) {
        add_folder(path);
      } else {
        add_file(path);
      }
    }
  }

 private:
  void add_test_data(const std::string& folder) {
    if (seen_test_data_.insert(folder).second) listing.test_data.push_back(folder);
  }

  std::set<std::string> seen_folders_;
  std::set<std::string> seen_test_data_;
};

}  // namespace

bool is_test_data_set(const std::string& folder) {
  return os::name_of(folder).starts_with("test_data_set_");
}

FileListing list_files(const std::string& path) {
  Lister lister;
  lister.listing.is_folder = os::is_folder(real_path_of(path));
  if (lister.listing.is_folder) {
    lister.add_folder(path);
  } else {
    lister.add_file(path);
  }
  // A test_data_set_N folder may hold samples of another kind.
  FileListing& found = lister.listing;
  if (found.test_data_files == 0 && !(found.arrays.empty() && found.images.empty()))
    found.test_data.clear();
  return found;
}

}  // namespace onnxquant
