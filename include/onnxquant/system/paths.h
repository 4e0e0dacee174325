// Internal header: not installed, and free to change.
// A path is a string on every system. On Windows it is UTF-8, of any length, with either slash.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace onnxquant::os {

// These only look at the text.

/// Empty for a bare name.
std::string folder_of(std::string_view path);
std::string name_of(std::string_view path);
std::string stem_of(std::string_view path);
/// With its dot.
std::string extension_of(std::string_view path);
std::string with_extension(std::string_view path, std::string_view extension);
/// `name` alone if that is absolute.
std::string path_in(std::string_view folder, std::string_view name);
/// Without "." and needless "..".
std::string normal_path(std::string_view path);
/// False if it has a root or a drive, or leads upwards.
bool stays_below(std::string_view path);
std::string absolute_path(std::string_view path);
/// For a library or a program that opens the file itself: absolute, and marked as long on Windows.
std::string path_to_pass(std::string_view path);

// These follow links, and answer no for what they cannot reach.

bool exists(const std::string& path);
bool is_file(const std::string& path);
bool is_folder(const std::string& path);
/// Even by a broken link.
bool is_taken(const std::string& path);
uint64_t file_size(const std::string& path);
/// The same under every name of a file or folder, and empty if there is none.
std::string identity_of(const std::string& path);
bool is_same_file(const std::string& a, const std::string& b);
/// At any depth. `file` is a real path.
bool is_inside(std::string file, const std::string& folder);
/// The same for every spelling of a path whose folder exists, though the file need not.
std::string place_of(const std::string& path);
/// In no particular order.
std::vector<std::string> readable_names_in(const std::string& folder);

// These throw Failure.

/// Absolute and without links.
std::string real_path(const std::string& path);
std::vector<std::string> names_in(const std::string& folder);
void make_folders(const std::string& path);

// These do what they can.

void remove_file(const std::string& path);
void remove_folder(const std::string& path);

}  // namespace onnxquant::os
