#include "onnxquant/support/terminal.h"

#include <algorithm>
#include <array>
#include <bit>

#include "onnxquant/support/error.h"
#include "onnxquant/system/program.h"

namespace onnxquant {
namespace {

struct Character {
  uint32_t code = 0;
  /// 0 if the bytes are not UTF-8.
  size_t length = 0;
};

Character first_character(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const size_t length = std::countl_one(lead);
  if (length == 0) return {lead, 1};
  if (length == 1 || length > 4 || length > text.size()) return {};
  uint32_t code = lead & (0x7FU >> length);
  for (const uint8_t byte : text.substr(1, length - 1)) {
    if (byte >> 6 != 2) return {};
    code = code << 6 | (byte & 0x3FU);
  }
  constexpr std::array<uint32_t, 5> kLeast{0, 0, 0x80, 0x800, 0x10000};
  const bool is_valid = code >= kLeast[length] && code <= 0x10FFFF && code >> 11 != 0xD800 >> 11;
  return {code, is_valid ? length : 0};
}

/// DEL and C1, then Unicode's line separators and its overrides of the direction of text.
bool is_wide_control(uint32_t code) {
  return (code >= 0x7F && code <= 0x9F) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

std::string hex(uint32_t number, int digits) {
  std::string text;
  while (digits-- > 0) text += "0123456789abcdef"[number >> (4 * digits) & 15];
  return text;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const auto [code, length] = first_character(text);
    if (length == 0 || code < ' ') {
      shown += "\\x" + hex(static_cast<uint8_t>(text[0]), 2);
    } else if (is_wide_control(code)) {
      shown += "\\u" + hex(code, 4);
    } else {
      shown += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return shown;
}

void print_result(std::string_view text) {
  std::string lines;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find('\n', begin), text.size());
    lines += printable(text.substr(begin, end - begin)) + '\n';
    begin = end + 1;
  }
  require(os::write_output(lines), "cannot write to standard output");
}

}  // namespace onnxquant
