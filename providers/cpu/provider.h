#pragma once

#include <memory>

#include "src/provider/kernel_table.h"
#include "src/provider/provider.h"

namespace frit::cpu {

// `custom` holds the kernels of an application's own operators.
std::shared_ptr<const Provider> CreateProvider(KernelTable custom = {});

}  // namespace frit::cpu
