#pragma once

#include "src/graph/graph.h"

namespace frit::overflow {

// The float16 results of `nodes`, which run on a device, that must be finite for none to have overflowed.
//
// Reading a value once more costs a device time, so two kinds are left out. One cannot overflow: a normalisation bounds
// it, and choose_precision stores it in float16 only if that bound fits. The other hands any infinity or NaN on to a
// value that is checked, as a residual stream does. So a transformer has a few checks, whatever its depth.
Values FindSuspects(const Graph& graph, Span<Node* const> nodes);

}  // namespace frit::overflow
