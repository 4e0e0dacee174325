#pragma once

#include <string>
#include <string_view>

#include "onnxquant/support/error.h"

namespace onnxquant {

/// Runs `action`, and puts `where` in front of an error that does not name it yet.
template <class Action>
auto with_context(const std::string& where, const Action& action) {
  try {
    return action();
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (message.find(where) != message.npos) fail(message);
    fail(where, ": ", message);
  }
}

}  // namespace onnxquant
