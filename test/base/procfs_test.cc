#include "src/base/system/procfs.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace frit::os::procfs {
namespace {

class Cgroup : public testing::Test {
 protected:
  ~Cgroup() override { std::filesystem::remove_all(root_); }

  void Write(const std::string& path, const std::string& text) {
    std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << text;
  }

  const std::string root_ = testing::TempDir() + "frit_cgroup_" + std::to_string(getpid());
};

TEST_F(Cgroup, TakesTheTightestAncestorUnderVersion2) {
  Write("/proc/self/cgroup", "0::/pods/app\n");
  Write("/sys/fs/cgroup/pods/app/cpu.max", "max 100000\n");
  EXPECT_EQ(ProcessorQuota(root_), std::nullopt);
  Write("/sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  Write("/sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(ProcessorQuota(root_), 2.5);
}

TEST_F(Cgroup, SiblingsCountAsOneCore) {
  for (const int processor : {0, 1, 2, 3}) {
    Write("/sys/devices/system/cpu/cpu" + std::to_string(processor) + "/topology/thread_siblings_list",
          processor % 2 == 0 ? "0,2\n" : "1,3\n");
  }
  EXPECT_EQ(CountCores({0, 1, 2, 3}, root_), 2);
  EXPECT_EQ(CountCores({0, 2}, root_), 1);
  EXPECT_EQ(CountCores({0, 1, 4, 5}, root_), 4);
}

TEST_F(Cgroup, FindsAGroupMountedAsTheRootUnderVersion1) {
  Write("/proc/self/cgroup", "5:cpuset:/docker/1\n4:cpu,cpuacct:/docker/1\n");
  Write("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  Write("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(ProcessorQuota(root_), std::nullopt);
  Write("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "300000\n");
  EXPECT_EQ(ProcessorQuota(root_), 3);
}

TEST_F(Cgroup, FreeMemoryCountsTheFileCacheAndSwapUnderVersion2) {
  EXPECT_EQ(FindFreeMemory(root_).on_machine, SIZE_MAX);
  Write("/proc/meminfo", "MemTotal:  900 kB\nMemAvailable:  100 kB\nHugePages_Free:  0\nSwapFree:  2 kB\n");
  Write("/proc/self/cgroup", "0::/pods/app\n");
  Write("/sys/fs/cgroup/pods/app/memory.max", "max\n");
  EXPECT_EQ(FindFreeMemory(root_).on_machine, 102 * 1024);
  EXPECT_EQ(FindFreeMemory(root_).in_group, SIZE_MAX);

  Write("/sys/fs/cgroup/pods/memory.max", "9000\n");
  Write("/sys/fs/cgroup/pods/memory.current", "8000\n");
  Write("/sys/fs/cgroup/pods/memory.stat", "anon 7000\nshmem 670\ninactive_file 300\nactive_file 30\n");
  EXPECT_EQ(FindFreeMemory(root_).in_group, 1330 + 2048);
  Write("/sys/fs/cgroup/pods/memory.swap.max", "0\n");
  EXPECT_EQ(FindFreeMemory(root_).in_group, 1330);
  Write("/sys/fs/cgroup/pods/memory.current", "9999\n");
  EXPECT_EQ(FindFreeMemory(root_).in_group, 0);
}

TEST_F(Cgroup, FreeMemoryHeedsTheSumWithSwapUnderVersion1) {
  Write("/proc/meminfo", "MemAvailable:  100 kB\nSwapFree:  2 kB\n");
  Write("/proc/self/cgroup", "4:memory:/docker/1\n");
  Write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(FindFreeMemory(root_).in_group, SIZE_MAX);
  Write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n");
  Write("/sys/fs/cgroup/memory/memory.usage_in_bytes", "8000\n");
  Write("/sys/fs/cgroup/memory/memory.memsw.limit_in_bytes", "9500\n");
  Write("/sys/fs/cgroup/memory/memory.memsw.usage_in_bytes", "8000\n");
  Write("/sys/fs/cgroup/memory/memory.stat", "active_file 1\ntotal_inactive_file 300\ntotal_active_file 30\n");
  EXPECT_EQ(FindFreeMemory(root_).in_group, 1830);
}

}  // namespace
}  // namespace frit::os::procfs
