#pragma once

#include "src/graph/rewrite_log.h"
#include "src/provider/provider.h"

namespace frit {

// An island is a connected group of nodes on `device`, among nodes of the host. This moves to the host those that cost
// more to copy in and out than to compute there.
void DropIslands(Graph& graph, const Provider& device, const Provider& host, RewriteLog& log);

}  // namespace frit
