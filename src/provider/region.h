#pragma once

#include <memory>

#include "src/ops/op_def.h"
#include "src/provider/claimant.h"
#include "src/provider/provider.h"

// frit.Region: the node that takes the place of those that a provider has claimed.
namespace frit {

// It has the claimed nodes, without their constants and attributes, for reports. What runs is `compiled`.
struct RegionBody : Graph {
  RegionBody(const OpRegistry& ops, const ImportedGraph& claimed, const Provider& provider, CompiledRegion compiled);

  const Provider& provider;
  const CompiledRegion compiled;

 private:
  OpRegistry operators_;
};

// Its attribute "body" is a RegionBody.
const OpDef& RegionOp();
// Null unless the node is a region.
const RegionBody* BodyOfRegion(const Node& node);

// A provider that runs the regions that it claims, and nothing else.
class RegionProvider : public Provider {
 public:
  Capabilities capabilities() const final { return {.claims_regions = true}; }
  bool Supports(const Node& node) const final;
  StatusOr<std::unique_ptr<Kernel>> Compile(const Node& node, WeightStore& weights) const final;
};

}  // namespace frit
