// Internal header: not installed, and free to change.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

namespace onnxquant {

/// On a terminal, a bar on stderr that erases itself. Elsewhere, a line every half minute.
class Progress {
 public:
  Progress(std::string_view title, int64_t steps);
  ~Progress();

  /// Safe from any thread.
  void advance();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace onnxquant
