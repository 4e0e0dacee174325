// Internal header: not installed, and free to change.
#pragma once

#include <stdexcept>

#include "onnxquant/support/text.h"

namespace onnxquant {

/// Bad input or failed I/O: exit code 1.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Options that make no sense: exit code 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// Valid ONNX that we cannot compute. The executor treats the node as an unknown operator.
class UnsupportedError : public Error {
 public:
  using Error::Error;
};

template <class Exception = Error, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw Exception(cat(parts...));
}

/// The parts are evaluated even when the condition holds, so keep them cheap.
template <class Exception = Error, class Condition, class... Parts>
void require(const Condition& condition, const Parts&... parts) {
  if (!static_cast<bool>(condition)) [[unlikely]]
    fail<Exception>(parts...);
}

}  // namespace onnxquant
