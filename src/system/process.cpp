#include "onnxquant/system/process.h"

#include <utility>

namespace onnxquant::os {

std::optional<std::string> Process::read(size_t count) {
  while (unread_.size() < count) {
    if (!read_more()) return std::nullopt;
  }
  std::string bytes = std::exchange(unread_, unread_.substr(count));
  bytes.resize(count);
  return bytes;
}

std::optional<std::string> Process::read_line() {
  while (unread_.find('\n') == std::string::npos) {
    if (read_more()) continue;
    return unread_.empty() ? std::nullopt : read(unread_.size());
  }
  std::optional<std::string> line = read(unread_.find('\n') + 1);
  line->pop_back();
  return line;
}

}  // namespace onnxquant::os
