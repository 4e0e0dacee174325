#pragma once

#include <optional>
#include <string>

namespace onnxquant::os {

/// The quota of the process's control groups, in cores and rounded up. A container sees every core
/// of its host, however few it gets. `root` stands in for / in tests.
std::optional<int> cpu_quota(const std::string& root = "");

}  // namespace onnxquant::os
