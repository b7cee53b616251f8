#pragma once

#include <cstdint>
#include <optional>
#include <string>

// What the process's control group and that group's ancestors allow, under cgroup v1 or v2. `root` is prefixed to
// every path read.
namespace frit {

// How many processors' worth of time this process may use. Empty if there is no quota.
std::optional<double> ProcessorQuota(const std::string& root = "");

// What can be had before a process is killed, counting swap and the file cache. SIZE_MAX where no bound is known.
struct FreeMemory {
  size_t on_machine = SIZE_MAX;
  size_t in_group = SIZE_MAX;
};

FreeMemory FindFreeMemory(const std::string& root = "");

}  // namespace frit
