// Internal header: not installed, and free to change.
// This process, its arguments and its terminal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace onnxquant::os {

enum class System { kLinux, kMacos, kWindows };

#ifdef _WIN32
constexpr System kSystem = System::kWindows;
#elif defined(__APPLE__)
constexpr System kSystem = System::kMacos;
#else
constexpr System kSystem = System::kLinux;
#endif

/// Called first of all. A write past a limit on file sizes then fails instead of ending the
/// process.
void start_program();
/// The same for a pipe that nobody reads any more.
void survive_closed_pipes();

/// The files that an argument stands for, where the shell leaves that to the program.
std::vector<std::string> expand_wildcards(const std::string& argument);

/// Whether stderr is a terminal on which a line can be drawn again.
bool has_terminal();
/// UTF-8 to stdout. False if it could not be written.
bool write_output(std::string_view text);

}  // namespace onnxquant::os
