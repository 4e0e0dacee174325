// Internal header: not installed, and free to change.
#pragma once

#include <string>
#include <string_view>

namespace onnxquant {

/// One line that a terminal only shows: control characters, marks that reorder text and bytes that
/// are not UTF-8 are escaped. A line of JSON keeps its meaning.
std::string printable(std::string_view text);

/// Writes to stdout, each line made printable. With the log, it is the only way to the terminal.
void print_result(std::string_view text);

}  // namespace onnxquant
