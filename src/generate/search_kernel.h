#pragma once

#include "src/provider/kernel_table.h"
#include "src/runtime/providers.h"

namespace frit::generate {

// The kernel of frit.Search. Its bodies run on `providers`.
void AddSearchKernel(KernelTable& table, Providers providers, RewriteOptions rewrites = {});

}  // namespace frit::generate
