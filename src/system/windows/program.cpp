#include "onnxquant/system/program.h"

#include <algorithm>

#include "native.h"
#include "onnxquant/system/paths.h"
#include "win32.h"

namespace onnxquant::os {

/// A drive without a disk should give an error, not a dialog.
void start_program() { SetErrorMode(SEM_FAILCRITICALERRORS); }

void survive_closed_pipes() {}

std::vector<std::string> expand_wildcards(const std::string& argument) {
  if (name_of(argument).find_first_of("*?") == std::string::npos) return {argument};
  WIN32_FIND_DATAW found{};
  HANDLE search = FindFirstFileW(native_path(argument).c_str(), &found);
  if (search == INVALID_HANDLE_VALUE) return {argument};
  std::vector<std::string> paths;
  do {
    if (found.cFileName[0] == L'.') continue;
    paths.push_back(path_in(folder_of(argument), narrow(found.cFileName)));
  } while (FindNextFileW(search, &found));
  FindClose(search);
  std::ranges::sort(paths);
  return paths.empty() ? std::vector{argument} : paths;
}

bool has_terminal() {
  DWORD mode = 0;
  return GetConsoleMode(GetStdHandle(STD_ERROR_HANDLE), &mode);
}

bool write_output(std::string_view text) {
  HANDLE output = GetStdHandle(STD_OUTPUT_HANDLE);
  DWORD mode = 0;
  DWORD written = 0;
  if (text.empty()) return true;
  // A console would take bytes to be in its own code page.
  if (GetConsoleMode(output, &mode)) {
    const std::wstring wide = widen(text);
    return WriteConsoleW(output, wide.data(), wide.size(), &written, nullptr);
  }
  return WriteFile(output, text.data(), text.size(), &written, nullptr) && written == text.size();
}

}  // namespace onnxquant::os
