#pragma once

#include "src/graph/rewrite_log.h"

namespace frit::cpu {

// A convolution of two joined images is the sum of a convolution of each. Where its result is much smaller than they
// are, to write that twice costs less than to join them. Leaves any other last.Conv as it is.
Status SkipConcat(Graph& graph, Node* convolution, RewriteLog& log);

}  // namespace frit::cpu
