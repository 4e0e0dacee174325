// Internal header: not installed, and free to change.
#pragma once

#include <stdexcept>
#include <string>
#include <system_error>

namespace onnxquant::os {

/// What the functions of this layer throw. Its text is only the cause; the caller knows the rest.
class Failure : public std::runtime_error {
 public:
  explicit Failure(const std::string& cause) : std::runtime_error(cause) {}
  explicit Failure(std::error_code code);

  /// No such file or folder.
  bool is_missing = false;
};

/// For the call that has just failed: errno, or GetLastError().
Failure last_failure();

}  // namespace onnxquant::os
