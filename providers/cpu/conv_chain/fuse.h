#pragma once

#include "src/graph/rewrite_log.h"

namespace frit::cpu {

// Gathers the provider's pointwise and depthwise convolutions, once their channels are last, into chains: see chain.h.
Status FuseConvChains(Graph& graph, const Provider* provider, RewriteLog& log);

}  // namespace frit::cpu
