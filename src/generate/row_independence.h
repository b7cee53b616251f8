#pragma once

#include "src/graph/graph.h"

namespace frit::generate {

// Whether it is certain that each row of the node's results depends on that row alone of its operands, and not on where
// the row stands or how many there are. Rows may meet only through a KV cache or a recurrent state. The graph's shapes
// must have no symbol but `rows`, apart from the cache's.
bool KeepsRowsApart(const Node& node, const Dim& rows);

}  // namespace frit::generate
