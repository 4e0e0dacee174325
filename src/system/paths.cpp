#include "onnxquant/system/paths.h"

#include <algorithm>

#include "native.h"
#include "onnxquant/system/failure.h"
#include "onnxquant/system/program.h"

namespace onnxquant::os {
namespace {

namespace fs = std::filesystem;

void check(std::error_code error) {
  if (error) throw Failure(error);
}

fs::file_status status_of(const std::string& path) {
  std::error_code ignored;
  return fs::status(native_path(path), ignored);
}

}  // namespace

std::string folder_of(std::string_view path) { return to_text(to_path(path).parent_path()); }

std::string name_of(std::string_view path) { return to_text(to_path(path).filename()); }

std::string stem_of(std::string_view path) { return to_text(to_path(path).stem()); }

std::string extension_of(std::string_view path) { return to_text(to_path(path).extension()); }

std::string with_extension(std::string_view path, std::string_view extension) {
  return to_text(to_path(path).replace_extension(to_path(extension)));
}

std::string path_in(std::string_view folder, std::string_view name) {
  return to_text(to_path(folder) / to_path(name));
}

std::string normal_path(std::string_view path) { return to_text(to_path(path).lexically_normal()); }

bool stays_below(std::string_view path) {
  const fs::path normal = to_path(path).lexically_normal();
  return !normal.has_root_path() && (normal.empty() || *normal.begin() != "..");
}

std::string absolute_path(std::string_view path) {
  std::error_code ignored;
  return to_text(fs::absolute(to_path(path), ignored));
}

std::string path_to_pass(std::string_view path) {
  return to_text(native_path(absolute_path(path)));
}

bool exists(const std::string& path) { return fs::exists(status_of(path)); }

bool is_file(const std::string& path) { return fs::is_regular_file(status_of(path)); }

bool is_folder(const std::string& path) { return fs::is_directory(status_of(path)); }

bool is_taken(const std::string& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(native_path(path), ignored));
}

uint64_t file_size(const std::string& path) {
  std::error_code error;
  const uint64_t size = fs::file_size(native_path(path), error);
  return error ? 0 : size;
}

bool is_same_file(const std::string& a, const std::string& b) {
  const std::string identity = identity_of(a);
  return !identity.empty() && identity == identity_of(b);
}

bool is_inside(std::string file, const std::string& folder) {
  while (folder_of(file).size() < file.size()) {
    file = folder_of(file);
    if (is_same_file(file, folder)) return true;
  }
  return false;
}

std::string place_of(const std::string& path) {
  std::string name = name_of(path);
  // The others' usual file systems ignore case.
  if (kSystem != System::kLinux) {
    for (char& c : name) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  return identity_of(folder_of(absolute_path(path))) + '/' + name;
}

std::string real_path(const std::string& path) {
  std::error_code error;
  const fs::path real = fs::canonical(native_path(path), error);
  // RAM disks cannot tell it, nor can Wine past 260 characters.
  if (error && kSystem == System::kWindows && exists(path) && !fs::is_symlink(native_path(path))) {
    return path_to_pass(path);
  }
  check(error);
  return to_text(real);
}

std::vector<std::string> names_in(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(native_path(folder), error);
       !error && entry != fs::directory_iterator(); entry.increment(error)) {
    names.push_back(to_text(entry->path().filename()));
  }
  check(error);
  return names;
}

std::vector<std::string> readable_names_in(const std::string& folder) {
  try {
    return names_in(folder);
  } catch (const Failure&) {
    return {};
  }
}

void make_folders(const std::string& path) {
  std::error_code error;
  fs::create_directories(native_path(path), error);
  check(error);
}

void remove_file(const std::string& path) {
  std::error_code ignored;
  if (!is_folder(path)) fs::remove(native_path(path), ignored);
}

void remove_folder(const std::string& path) {
  std::error_code ignored;
  fs::remove_all(native_path(path), ignored);
}

}  // namespace onnxquant::os
