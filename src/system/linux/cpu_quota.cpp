#include "cpu_quota.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>

namespace onnxquant::os {
namespace {

constexpr double kNoQuota = HUGE_VAL;

/// Without a quota, version 1 says -1 and version 2 says "max".
double cores_in(std::istream& quota_file, std::istream& period_file) {
  double quota = 0;
  double period = 0;
  quota_file >> quota;
  period_file >> period;
  return quota > 0 && period > 0 ? quota / period : kNoQuota;
}

double version_1_quota(const std::string& root) {
  std::ifstream quota(root + "/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
  std::ifstream period(root + "/sys/fs/cgroup/cpu/cpu.cfs_period_us");
  return cores_in(quota, period);
}

/// The least among the process's own group and those above it.
double version_2_quota(const std::string& root) {
  std::string group = "/";
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (line.starts_with("0::/")) group = line.substr(3) + '/';
  }
  double least = kNoQuota;
  for (size_t end = 0; end != std::string::npos; end = group.find('/', end + 1)) {
    std::ifstream both(root + "/sys/fs/cgroup" + group.substr(0, end) + "/cpu.max");
    least = std::min(least, cores_in(both, both));
  }
  return least;
}

}  // namespace

std::optional<int> cpu_quota(const std::string& root) {
  const double cores = std::min(version_1_quota(root), version_2_quota(root));
  return cores < CPU_SETSIZE ? std::optional(static_cast<int>(std::ceil(cores))) : std::nullopt;
}

}  // namespace onnxquant::os
