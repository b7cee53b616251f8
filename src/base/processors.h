#pragma once

#include <string>
#include <vector>

namespace frit {

// How many threads can run at once on the logical processors with these numbers, given the process's quota.
int UsableProcessors(const std::vector<int>& processors);

// One for each usable core. SMT siblings share the vector units, which one thread of a GEMM fills.
int DefaultThreads();

// The processor's model, and the instructions that the system lets programs use. It is opaque.
std::string ProcessorFingerprint();

}  // namespace frit
