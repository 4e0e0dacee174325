// Internal header: not installed, and free to change.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onnxquant::os {

/// Another program, whose standard input this one writes. Its standard output and error are read
/// as one stream. It is killed when this is destroyed.
class Process {
 public:
  /// Null if there is no such program. A bare name is looked for on PATH, and only there.
  static std::unique_ptr<Process> start(const std::vector<std::string>& command);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  /// Does nothing once the program has ended, which the next read shows.
  void write(std::string_view bytes) const;
  /// These are empty at the end of the output. A line comes without its newline.
  std::optional<std::string> read_line();
  std::optional<std::string> read(size_t count);
  /// Waits for its end, and describes it: "exit code 1", "signal 6 (Aborted)".
  std::string wait();

 private:
  struct Child;

  Process();
  bool read_more();

  std::unique_ptr<Child> child_;
  std::string unread_;
};

}  // namespace onnxquant::os
