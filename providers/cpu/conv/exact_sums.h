#pragma once

#include "src/provider/provider.h"

namespace frit::cpu {

// A convolution with whole weights and no bias counts things, as that of a partial convolution's mask does, and the
// model may then test the count for zero. This gives each the attribute kExactSums, and logs it.
void KeepCountsExact(Graph& graph, const Provider* provider, RewriteLog& log);

}  // namespace frit::cpu
