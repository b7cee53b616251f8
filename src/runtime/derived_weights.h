#pragma once

#include "src/runtime/providers.h"

namespace frit {

// The result of a node that rearranges, converts or scales weights in a file, as a lazy tensor whose origin follows
// from theirs. If its packed form is at hand, it is never computed and they are never read. Undefined for any other
// node.
Tensor DeriveWeight(const Node& node, const Providers& host, int threads);

}  // namespace frit
