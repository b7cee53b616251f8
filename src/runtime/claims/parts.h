#pragma once

#include <optional>
#include <vector>

#include "src/provider/claimant.h"

namespace frit {

// A region, or one node that is not claimed.
struct Part {
  std::vector<size_t> nodes;  // Ascending.
  bool is_claimed = false;
  std::optional<size_t> group;
};

// The whole graph as parts, in an order that can run. No node may be in two claims. Fails if the groups make a cycle.
StatusOr<std::vector<Part>> ArrangeParts(const ImportedGraph& graph, const Claims& claims);

}  // namespace frit
