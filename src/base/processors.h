#pragma once

#include <string>
#include <vector>

namespace frit {

// The numbers of some logical processors, in order.
using ProcessorSet = std::vector<int>;

// The calling thread's affinity mask.
ProcessorSet AllowedProcessors();
void ConfineThisThread(const ProcessorSet& processors);

// How many threads can run on them at once, given the cgroup's quota.
int UsableProcessors(const ProcessorSet& processors);
// The cores that they belong to. `root` is prefixed to every path read.
int CountCores(const ProcessorSet& processors, const std::string& root = "");

// One for each usable core. SMT siblings share the vector units, which one thread of a GEMM fills.
int DefaultThreads();

}  // namespace frit
