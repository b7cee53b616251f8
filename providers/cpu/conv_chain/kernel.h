#pragma once

#include "src/provider/kernel_table.h"

namespace frit::cpu {

void AddConvChain(KernelTable& table);

}  // namespace frit::cpu
