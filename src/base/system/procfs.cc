#include "src/base/system/procfs.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <map>
#include <set>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace frit::os::procfs {
namespace {

// v2 spells no limit "max", and v1 as a number near 2^63.
constexpr int64_t kNoLimit = int64_t{1} << 61;

// The folders of the process's group and of its ancestors. A container may see its own group mounted as the root, so
// some may be missing.
std::vector<std::string> GroupFolders(const std::string& root, std::string_view controller) {
  std::vector<std::string> folders;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // "id:controllers:path", where v2 lists no controllers.
    const std::vector<std::string_view> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::vector<std::string_view> controllers = absl::StrSplit(fields[1], ',');
    if (!fields[1].empty() && std::ranges::count(controllers, controller) == 0) continue;
    for (std::string_view path = fields[2];; path = path.substr(0, path.rfind('/'))) {
      folders.push_back(absl::StrCat(root, "/sys/fs/cgroup/", fields[1], path));
      if (path.find('/') == std::string_view::npos) break;
    }
  }
  return folders;
}

// Zero if there is no limit, which v2 spells "max" and v1 spells -1.
double QuotaOfGroup(const std::string& folder) {
  double quota = 0;
  double period = 0;
  if (std::ifstream unified(folder + "/cpu.max"); unified) {
    unified >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : 0;
}

// A file whose lines start with a name and a number.
std::map<std::string, int64_t> ReadTable(const std::string& path) {
  std::map<std::string, int64_t> table;
  std::ifstream file(path);
  for (std::string name; file >> name;) (file >> table[name]).ignore(std::numeric_limits<int>::max(), '\n');
  return table;
}

// A limit less its use; kNoLimit if there is none.
int64_t Remaining(const std::string& folder, std::string_view limit_file, std::string_view use_file) {
  int64_t limit = 0;
  int64_t use = 0;
  if (!(std::ifstream(absl::StrCat(folder, "/memory.", limit_file)) >> limit) || limit >= kNoLimit) return kNoLimit;
  std::ifstream(absl::StrCat(folder, "/memory.", use_file)) >> use;
  return limit - use;
}

int64_t FreeInGroup(const std::string& folder, int64_t free_swap) {
  const int64_t memory =
      std::min(Remaining(folder, "max", "current"), Remaining(folder, "limit_in_bytes", "usage_in_bytes"));
  if (memory == kNoLimit) return kNoLimit;
  // v2 limits swap, and v1 the sum of memory and swap.
  const int64_t with_swap = std::min(memory + std::min(free_swap, Remaining(folder, "swap.max", "swap.current")),
                                     Remaining(folder, "memsw.limit_in_bytes", "memsw.usage_in_bytes"));
  std::map<std::string, int64_t> use = ReadTable(folder + "/memory.stat");
  const std::string prefix = use.contains("total_active_file") ? "total_" : "";
  return with_swap + use[prefix + "active_file"] + use[prefix + "inactive_file"] + use["slab_reclaimable"];
}

}  // namespace

// Read from Linux itself: hwloc would bring 39 MB of XML and Unicode libraries, and Highway's topology aborts on a
// NUMA node that has no processors.
int CountCores(const ProcessorSet& processors, const std::string& root) {
  std::set<std::string> cores;
  for (const int processor : processors) {
    std::string siblings = absl::StrCat(processor);
    std::ifstream(absl::StrCat(root, "/sys/devices/system/cpu/cpu", processor, "/topology/thread_siblings_list")) >>
        siblings;
    cores.insert(siblings);
  }
  return static_cast<int>(cores.size());
}

std::optional<double> ProcessorQuota(const std::string& root) {
  std::optional<double> tightest;
  for (const std::string& folder : GroupFolders(root, "cpu")) {
    if (const double quota = QuotaOfGroup(folder); quota > 0) tightest = std::min(quota, tightest.value_or(quota));
  }
  return tightest;
}

FreeMemory FindFreeMemory(const std::string& root) {
  FreeMemory free;
  std::map<std::string, int64_t> kilobytes = ReadTable(root + "/proc/meminfo");
  const int64_t free_swap = kilobytes["SwapFree:"] * 1024;
  if (kilobytes.contains("MemAvailable:")) free.on_machine = kilobytes["MemAvailable:"] * 1024 + free_swap;
  for (const std::string& folder : GroupFolders(root, "memory")) {
    const int64_t bytes = FreeInGroup(folder, free_swap);
    if (bytes < kNoLimit) free.in_group = std::min<size_t>(free.in_group, std::max<int64_t>(bytes, 0));
  }
  return free;
}

}  // namespace frit::os::procfs
