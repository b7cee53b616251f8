#include "src/runtime/islands.h"

#include <algorithm>

#include "src/base/hash_map.h"
#include "src/ops/op_def.h"
#include "src/runtime/plan_time.h"
#include "src/runtime/runtime_kernels.h"

// Costs are counted in elements that the CPU reads or writes.
namespace frit {
namespace {

// An element crosses the bus, and a staging buffer too.
constexpr double kCopyCost = 2;
// An extent that only a run knows scales the work and the copies alike, so a rough guess serves.
constexpr int64_t kNominalExtent = 16;

// These do much arithmetic for each element, and are always worth a device.
bool IsDense(const Node& node) {
  constexpr std::string_view kStems[] = {"Attention", "Conv", "GRU", "LSTM", "Linear", "MatMul", "RNN", "RoiAlign"};
  const std::string_view name = node.def().short_name();
  return !name.ends_with("izeLinear") &&
         std::ranges::any_of(kStems, [&](std::string_view stem) { return name.find(stem) != std::string_view::npos; });
}

class IslandFinder {
 public:
  IslandFinder(const Graph& graph, const Provider& device) : graph_(graph), device_(device), plan_time_(graph) {
    for (const Dim& symbol : graph.InputSymbols()) nominal_.emplace_back(symbol, kNominalExtent);
  }

  struct Island {
    std::vector<Node*> nodes;
    double work = 0;
    HashSet<const Value*> copied;
    // If not, the copies are the ones that any run on the device makes.
    bool interrupts_host = false;
  };

  // Empty unless `start` is on the device, and in no earlier island.
  Island Explore(Node* start) {
    Island island{.interrupts_host = graph_.is_body};
    Reach(start, island);
    for (size_t next = 0; next < island.nodes.size(); ++next) {
      const Node& node = *island.nodes[next];
      const double weight = node.def().is(Trait::kView) ? 0 : 1;
      for (size_t i = 0; i < node.inputs().size(); ++i) {
        const Value* input = node.input(i);
        if (input == nullptr || input->constant() != nullptr || node.def().input(i)->read_at_plan_time) continue;
        island.work += weight * SizeOf(input);
        if (!Reach(input->producer(), island)) Cross(input, SourceOf(input), island);
      }
      for (const Value* output : node.outputs()) {
        if (output == nullptr) continue;
        island.work += weight * SizeOf(output);
        for (const auto& [reader, index] : output->uses()) {
          if (reader->is_return()) {
            Cross(output, nullptr, island);
          } else if (!reader->def().is(Trait::kShapeOnly) &&
                     (reader->def().input(index)->read_at_plan_time || !Reach(reader, island))) {
            Cross(output, reader, island);
          }
        }
      }
    }
    return island;
  }

  bool IsWorthCopies(const Island& island) const {
    auto cost = static_cast<double>(device_.round_trip_cost());
    for (const Value* value : island.copied) cost += kCopyCost * SizeOf(value);
    return !island.interrupts_host || island.work > cost ||
           std::ranges::any_of(island.nodes, [](const Node* node) { return IsDense(*node); });
  }

 private:
  // Whether the node is on the device, and so part of the island.
  bool Reach(Node* node, Island& island) {
    if (node == nullptr || node->provider != &device_) return false;
    if (seen_.insert(node).second) island.nodes.push_back(node);
    return true;
  }

  // `other` is the node at the value's far end, or null for the graph's own input or output.
  void Cross(const Value* value, const Node* other, Island& island) const {
    island.interrupts_host |= other != nullptr && !plan_time_.contains(*other);
    // What enters or leaves a body lies wherever it is wanted.
    const bool may_be_there = other != nullptr ? HasBodies(*other) : graph_.is_body || value->device == &device_;
    if (!may_be_there) island.copied.insert(value);
  }

  static const Node* SourceOf(const Value* value) {
    const Node* source = value->producer();
    while (source != nullptr && source->def().is(Trait::kView)) source = source->input(0)->producer();
    return source;
  }

  double SizeOf(const Value* value) const {
    if (!value->has_shape()) return kNominalExtent * kNominalExtent;
    double size = 1;
    for (const Dim& extent : value->shape())
      size *= static_cast<double>(extent.Evaluate(nominal_).value_or(kNominalExtent));
    return size;
  }

  const Graph& graph_;
  const Provider& device_;
  const PlanTimeNodes plan_time_;
  Bindings nominal_;
  HashSet<const Node*> seen_;
};

}  // namespace

void DropIslands(Graph& graph, const Provider& device, const Provider& host, RewriteLog& log) {
  IslandFinder finder(graph, device);
  const auto runs_on_host = [&](const Node* node) { return RunsInRuntime(*node) || host.Supports(*node); };
  for (Node* start : graph.nodes()) {
    const IslandFinder::Island island = finder.Explore(start);
    if (island.nodes.empty() || finder.IsWorthCopies(island) || !std::ranges::all_of(island.nodes, runs_on_host))
      continue;
    for (Node* node : island.nodes) node->provider = &host;
    log.Applied("drop_islands", *start);
  }
}

}  // namespace frit
