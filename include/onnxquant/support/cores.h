// Internal header: not installed, and free to change.
#pragma once

#include <optional>
#include <string>

namespace onnxquant {

/// The cores that the process may run on, and no more than its CPU quota pays for.
int usable_cores();

/// The quota of the process's control groups, in cores and rounded up. A container sees every core
/// of its host, however few it gets. `root` stands in for / in tests.
std::optional<int> cpu_quota(const std::string& root = "");

}  // namespace onnxquant
