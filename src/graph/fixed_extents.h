#pragma once

#include "src/graph/fact.h"

namespace frit {

// Fails if the rank, or the extents that are known already, make the tensor too large. Every value in a graph has
// passed this, so that rewrites can multiply extents freely.
inline Status CheckFixedExtents(const Fact& fact) {
  if (!fact.shape) return OkStatus();
  Shape fixed;
  for (const Dim& dim : *fact.shape) fixed.push_back(dim.is_constant() && dim.value() >= 0 ? dim.value() : 1);
  return CheckedByteSize(fixed, 1).status();
}

}  // namespace frit
