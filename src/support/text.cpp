#include "onnxquant/support/text.h"

#include <algorithm>
#include <array>
#include <cstdio>

#include "onnxquant/support/terminal.h"

namespace onnxquant {

void append_text(std::string& text, std::string_view part) { text += part; }

void append_text(std::string& text, char part) { text += part; }

void append_text(std::string& text, double part) {
  std::array<char, 32> digits{};
  std::snprintf(digits.data(), digits.size(), "%g", part);
  text += digits.data();
}

void append_text(std::string& text, const std::vector<int64_t>& part) {
  text += '[';
  for (size_t i = 0; i < part.size(); ++i) text += cat(i ? ", " : "", part[i]);
  text += ']';
}

std::string quote(std::string_view name) { return cat('\'', printable(name), '\''); }

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

std::string fixed(double value, int decimals) {
  std::array<char, 352> digits{};
  std::snprintf(digits.data(), digits.size(), "%.*f", decimals, value);
  return digits.data();
}

std::string counted(int64_t count, std::string_view noun) {
  return cat(count, ' ', noun, count == 1 ? "" : "s");
}

std::string human_bytes(uint64_t bytes) {
  if (bytes < 1000) return cat(bytes, " B");
  constexpr std::array kUnits{"kB", "MB", "GB", "TB"};
  double value = static_cast<double>(bytes) / 1000;
  size_t unit = 0;
  for (; value >= 1000 && unit + 1 < kUnits.size(); ++unit) value /= 1000;
  return cat(fixed(value, 1), ' ', kUnits[unit]);
}

std::string join(const std::vector<std::string>& parts, size_t most) {
  std::string text;
  const size_t shown = std::min(parts.size(), most);
  for (size_t i = 0; i < shown; ++i) text += cat(i ? ", " : "", parts[i]);
  if (shown < parts.size()) text += cat(" and ", parts.size() - shown, " more");
  return text;
}

}  // namespace onnxquant
