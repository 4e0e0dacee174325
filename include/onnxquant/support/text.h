// Internal header: not installed, and free to change.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace onnxquant {

void append_text(std::string& text, std::string_view part);
void append_text(std::string& text, char part);
void append_text(std::string& text, double part);
void append_text(std::string& text, const std::vector<int64_t>& part);

template <std::integral T>
void append_text(std::string& text, T part) {
  text += std::to_string(part);
}

/// Joins strings, numbers and shapes. Far cheaper to compile than std::format.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string text;
  (append_text(text, parts), ...);
  return text;
}

/// 'name', with control characters escaped, since names come from the user's files.
std::string quote(std::string_view name);
/// Of the ASCII letters.
std::string lower_case(std::string_view text);
std::string fixed(double value, int decimals);
/// "1 sample", "2 samples".
std::string counted(int64_t count, std::string_view noun);
/// "1.4 MB".
std::string human_bytes(uint64_t bytes);
/// "a, b, c and 4 more" when there are more than `most`.
std::string join(const std::vector<std::string>& parts, size_t most = SIZE_MAX);

}  // namespace onnxquant
