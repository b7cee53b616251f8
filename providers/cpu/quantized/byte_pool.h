#pragma once

#include "src/provider/kernel.h"

namespace frit::cpu {

// Whether the node is a channels-last MaxPool of bytes, with a window small enough to read tap by tap.
bool SuitsBytePool(const PrepareContext& context);
Step BytePoolStep(PrepareContext& context);

}  // namespace frit::cpu
