#pragma once

#include "src/base/system/system.h"

// What Linux tells in /proc and /sys: the cores, and what the process's control group and that group's ancestors allow,
// under cgroup v1 or v2. `root` is prefixed to every path read.
namespace frit::os::procfs {

int CountCores(const ProcessorSet& processors, const std::string& root = "");
std::optional<double> ProcessorQuota(const std::string& root = "");
FreeMemory FindFreeMemory(const std::string& root = "");

}  // namespace frit::os::procfs
