#include "onnxquant/system/paths.h"

#include "native.h"
#include "win32.h"

namespace onnxquant::os {

std::wstring widen(std::string_view text) {
  std::wstring wide(text.size(), L'\0');
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), text.size(), wide.data(), wide.size()));
  return wide;
}

std::string narrow(std::wstring_view text) {
  std::string bytes(3 * text.size(), '\0');
  bytes.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), text.size(), bytes.data(), bytes.size(),
                                   nullptr, nullptr));
  return bytes;
}

std::filesystem::path to_path(std::string_view text) { return widen(text); }

std::string to_text(const std::filesystem::path& path) { return narrow(path.native()); }

/// Past 260 characters a path needs a prefix, with which Windows no longer tidies it.
std::filesystem::path native_path(std::string_view text) {
  // A folder's must leave room for a name of twelve.
  constexpr size_t kLongestPlain = MAX_PATH - 13;
  const std::wstring given = widen(text);
  std::wstring full(GetFullPathNameW(given.c_str(), 0, nullptr, nullptr), L'\0');
  full.resize(GetFullPathNameW(given.c_str(), full.size(), full.data(), nullptr));
  const bool has_prefix = full.starts_with(LR"(\\?\)") || full.starts_with(LR"(\\.\)");
  if (full.size() <= kLongestPlain || has_prefix) return full;
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

std::string identity_of(const std::string& path) {
  const Handle file = try_to_open(path, 0);
  BY_HANDLE_FILE_INFORMATION about{};
  if (!file || !GetFileInformationByHandle(raw(file), &about)) return "";
  const uint64_t index = uint64_t{about.nFileIndexHigh} << 32 | about.nFileIndexLow;
  // Some network drives give every file the index 0.
  return std::to_string(about.dwVolumeSerialNumber) + ':' +
         (index != 0 ? std::to_string(index) : path_to_pass(path));
}

}  // namespace onnxquant::os
