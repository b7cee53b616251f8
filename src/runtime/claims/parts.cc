#include "src/runtime/claims/parts.h"

#include <algorithm>
#include <array>
#include <set>

namespace frit {
namespace {

// A group, or any one other node.
struct Unit {
  bool is_single() const { return part.is_claimed && !part.group; }

  Part part;
  std::vector<size_t> readers;
  size_t waits = 0;
};

// Each group stands at the position of its first node, and leaves empty units at the others.
std::vector<Unit> Contract(const ImportedGraph& graph, const Claims& claims) {
  std::vector<Unit> units(graph.nodes.size());
  for (size_t node = 0; node < units.size(); ++node) units[node].part.nodes = {node};
  for (const size_t node : claims.singles) units[node].part.is_claimed = true;
  for (size_t group = 0; group < claims.groups.size(); ++group) {
    const std::vector<size_t>& nodes = claims.groups[group];
    for (const size_t node : nodes) units[node].part.nodes.clear();
    if (!nodes.empty()) units[nodes[0]].part = {nodes, true, group};
  }

  HashMap<const ImportedValue*, size_t> producers;
  for (size_t unit = 0; unit < units.size(); ++unit) {
    for (const size_t node : units[unit].part.nodes) {
      for (const ImportedValue* output : graph.nodes[node].outputs) producers[output] = unit;
    }
  }
  for (size_t unit = 0; unit < units.size(); ++unit) {
    for (const size_t node : units[unit].part.nodes) {
      for (const ImportedValue* operand : graph.nodes[node].operands()) {
        const auto producer = producers.find(operand);
        if (producer == producers.end() || producer->second == unit) continue;
        units[producer->second].readers.push_back(unit);
        ++units[unit].waits;
      }
    }
  }
  return units;
}

}  // namespace

// A topological sort that takes turns: all else that can run, then all the single nodes that can, as one region.
StatusOr<std::vector<Part>> ArrangeParts(const ImportedGraph& graph, const Claims& claims) {
  std::vector<Unit> units = Contract(graph, claims);
  std::array<std::set<size_t>, 2> ready;  // By whether they are single nodes.
  for (size_t unit = 0; unit < units.size(); ++unit) {
    if (units[unit].waits == 0 && !units[unit].part.nodes.empty()) ready[units[unit].is_single()].insert(unit);
  }
  const auto take = [&](bool single) -> const Part& {
    const Unit& unit = units[ready[single].extract(ready[single].begin()).value()];
    for (const size_t reader : unit.readers) {
      if (--units[reader].waits == 0) ready[units[reader].is_single()].insert(reader);
    }
    return unit.part;
  };

  std::vector<Part> parts;
  while (!ready[false].empty() || !ready[true].empty()) {
    while (!ready[false].empty()) parts.push_back(take(false));
    if (ready[true].empty()) break;
    Part& region = parts.emplace_back(Part{.is_claimed = true});
    while (!ready[true].empty()) region.nodes.push_back(take(true).nodes[0]);
    std::ranges::sort(region.nodes);
  }

  const auto stuck = std::ranges::find_if(units, [](const Unit& unit) { return unit.waits > 0 && unit.part.group; });
  if (stuck == units.end()) return parts;
  const ImportedNode& first = graph.nodes[stuck->part.nodes[0]];
  return absl::FailedPreconditionError(StrCat("its claims make a cycle, at or before the group that starts with ",
                                              first.op, " node '", first.name,
                                              "': a path leaves a group of nodes to fuse and comes back to it"));
}

}  // namespace frit
