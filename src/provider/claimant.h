#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "src/graph/imported.h"

// How a provider takes nodes of the graph as it was imported. Like imported.h, this does without graph.h.
namespace frit {

// By position in the graph that was offered. A claim on a node that is taken already is dropped.
struct Claims {
  // Each becomes one region, so no path may leave it and come back.
  std::vector<std::vector<size_t>> groups;
  // The runtime gathers these into as few regions as it can.
  std::vector<size_t> singles;
};

struct Region {
  std::string name;
  ImportedGraph graph;
  std::optional<size_t> group;  // Empty for single nodes.
};

// Takes and gives tensors on the host, in the order of the region's inputs and outputs. Runs may be concurrent.
class RegionKernel {
 public:
  virtual ~RegionKernel() = default;

  virtual StatusOr<std::vector<Tensor>> Run(Span<const Tensor> inputs, ThreadPool& pool) const = 0;
};

struct CompiledRegion {
  struct Copy {
    std::string value;
    bool to_device;
  };

  // Null if the model is only to be saved.
  std::shared_ptr<const RegionKernel> kernel;
  // Those that each run makes, for reports.
  std::vector<Copy> copies;
  size_t weight_bytes = 0;
  // The EPContext node that stands for the region in a saved model, if the provider has one.
  std::optional<ImportedNode> saved;
};

// One provider's dealings with one model, while that loads.
class Claimant {
 public:
  virtual ~Claimant() = default;

  // Is offered the main graph, and then the bodies of the nodes that no provider has taken.
  virtual StatusOr<Claims> Choose(const ImportedGraph& graph) = 0;
  // Gets the regions that came of the last choice, and gives one result for each. Those may outlive the claimant.
  virtual StatusOr<std::vector<CompiledRegion>> Compile(Span<const Region> regions) = 0;
};

}  // namespace frit
