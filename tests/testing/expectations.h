#pragma once

#include <gtest/gtest.h>

#include <string>

#include "onnxquant/support/error.h"

namespace onnxquant {

/// Whether the action throws an Error whose message holds `words`.
template <class Action>
testing::AssertionResult fails_with(const std::string& words, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    if (std::string(error.what()).find(words) != std::string::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "the message is: " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace onnxquant
