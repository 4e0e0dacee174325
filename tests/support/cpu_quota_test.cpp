#ifdef __linux__

#include "linux/cpu_quota.h"

#include <gtest/gtest.h>

#include "onnxquant/support/atomic_file.h"
#include "testing/scratch_folder.h"

namespace onnxquant::os {
namespace {

TEST(Cores, TheTightestQuotaOfAnyControlGroupCounts) {
  const ScratchFolder root;
  const auto put = [&](const std::string& name, std::string_view text) {
    make_folders(folder_of(root / name));
    write_file(root / name, text);
  };
  put("sys/fs/cgroup/cpu.max", "max 100000\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cpu_quota(root.path()), std::nullopt);
  put("sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(cpu_quota(root.path()), 8);
  put("proc/self/cgroup", "1:cpu:/other\n0::/jobs/one\n");
  put("sys/fs/cgroup/jobs/one/cpu.max", "400000 100000\n");
  EXPECT_EQ(cpu_quota(root.path()), 4);
  put("sys/fs/cgroup/jobs/cpu.max", "250000 100000\n");
  EXPECT_EQ(cpu_quota(root.path()), 3);
  put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(cpu_quota(root.path()), 1);
}

}  // namespace
}  // namespace onnxquant::os

#endif
