#pragma once

#include "src/provider/kernel_table.h"

namespace frit::cpu {

// ArgMax and ArgMin.
void AddArgExtrema(KernelTable& table);

}  // namespace frit::cpu
