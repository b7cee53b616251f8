#include "src/base/processors.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <numeric>
#include <set>
#include <string>
#include <thread>

#include "absl/strings/str_cat.h"
#include "src/base/cgroup.h"

namespace frit {
namespace {

// One cpu_set_t stops at 1,024 processors.
using Mask = std::array<cpu_set_t, 8>;

}  // namespace

ProcessorSet AllowedProcessors() {
  ProcessorSet processors;
  Mask mask;
  if (sched_getaffinity(0, sizeof(mask), mask.data()) != 0) {
    processors.resize(std::max(1U, std::thread::hardware_concurrency()));
    std::iota(processors.begin(), processors.end(), 0);
    return processors;
  }
  for (int next = 0, count = CPU_COUNT_S(sizeof(mask), mask.data()); std::ssize(processors) < count; ++next) {
    if (CPU_ISSET_S(next, sizeof(mask), mask.data())) processors.push_back(next);
  }
  return processors;
}

void ConfineThisThread(const ProcessorSet& processors) {
  Mask mask = {};
  for (const int processor : processors) CPU_SET_S(processor, sizeof(mask), mask.data());
  sched_setaffinity(0, sizeof(mask), mask.data());
}

int UsableProcessors(const ProcessorSet& processors) {
  const auto allowed = static_cast<double>(processors.size());
  // Rounded down: a throttled thread stalls all the others at the end of each loop.
  return std::max(1, static_cast<int>(std::min(allowed, std::floor(ProcessorQuota().value_or(allowed)))));
}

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

int DefaultThreads() {
  const ProcessorSet processors = AllowedProcessors();
  return std::min(CountCores(processors), UsableProcessors(processors));
}

}  // namespace frit
