// Internal header: not installed, and free to change.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

namespace onnxquant {

/// A progress bar on stderr. It draws only on a terminal, and erases itself.
class Progress {
 public:
  Progress(std::string_view title, int64_t steps);
  ~Progress();

  /// Safe from any thread.
  void advance();

 private:
  struct Bar;
  std::unique_ptr<Bar> bar_;
};

}  // namespace onnxquant
