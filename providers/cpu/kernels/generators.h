#pragma once

#include <cstdint>

#include "src/provider/kernel_table.h"

namespace frit::cpu {

// The random operators. Nodes that have no seed of their own draw in turn from one sequence, which `seed` decides.
void AddRandomKernels(KernelTable& table, uint64_t seed);

}  // namespace frit::cpu
