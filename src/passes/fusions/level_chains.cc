// Makes one chain of all the elementwise steps from bytes to bytes: a function of one byte, however many times it is
// quantised on the way, or one of two. A provider can then look the first up in a table.
//
// Unlike fuse_elementwise, this repeats the steps that others read too. So no dequantised tensor is ever stored for it.

#include <algorithm>

#include "src/graph/constants.h"
#include "src/ops/elementwise/chain.h"
#include "src/passes/rules.h"

namespace frit::passes {
namespace {

constexpr TypeSet kByteTypes = kInt8 | kUint8;
constexpr size_t kMaxSteps = 64;

bool IsQuantized(const Value* value) {
  const Node* cast = value->ProducedBy("Cast");
  return cast != nullptr && kByteTypes.contains(value->dtype()) && cast->input(0)->dtype() == kFloat32;
}

// The steps that compute a value from bytes and numbers alone.
class Region {
 public:
  // Looks through the bytes that are `inner`, of which the first is the result.
  static std::optional<Region> Of(const std::vector<const Value*>& inner, const PassContext& context) {
    Region region;
    return region.Visit(inner[0], inner, context, 0) ? std::optional(std::move(region)) : std::nullopt;
  }

  bool ReadsAlone(const Value* value) const {
    return std::ranges::all_of(value->uses(), [&](const Use& use) { return std::ranges::count(steps, use.node) > 0; });
  }

  std::vector<Node*> steps;  // In running order.
  std::vector<const Value*> sources;

 private:
  bool Visit(const Value* value, const std::vector<const Value*>& inner, const PassContext& context, size_t depth) {
    if (value == nullptr || ScalarOf(value)) return true;
    if (kByteTypes.contains(value->dtype()) && std::ranges::count(inner, value) == 0) {
      if (std::ranges::count(sources, value) == 0) sources.push_back(value);
      return true;
    }
    Node* step = value->producer();
    if (std::ranges::count(steps, step) > 0) return true;
    if (step == nullptr || depth == kMaxSteps || !ops::IsChainStep(*step) || kHalfTypes.contains(value->dtype()) ||
        value->fact.elements || !context.has_kernel(*step)) {
      return false;
    }
    for (const Value* input : step->inputs()) {
      if (!Visit(input, inner, context, depth + 1)) return false;
    }
    steps.push_back(step);
    return steps.size() <= kMaxSteps;
  }
};

}  // namespace

void FuseLevelChain(Rewrite& at) {
  if (!IsQuantized(at.node().output())) return;
  std::vector<const Value*> inner = {at.node().output()};
  std::optional<Region> region = Region::Of(inner, at.context());
  if (!region || region->sources.empty()) return;
  std::optional<Region> best = region->sources.size() <= 2 ? region : std::nullopt;
  // Takes in the sources that come from bytes themselves, in the hope that they all come from the same.
  const auto may_take = [&](const Value* source) {
    if (!IsQuantized(source) || !region->ReadsAlone(source)) return false;
    const std::optional<Region> before = Region::Of({source}, at.context());
    return before && before->sources.size() <= 2;
  };
  while (region) {
    if (region->sources.size() == 1) best = region;
    const auto source = std::ranges::find_if(region->sources, may_take);
    if (source == region->sources.end()) break;
    inner.push_back(*source);
    region = Region::Of(inner, at.context());
  }
  if (best) at.Replace(ops::BuildChain(at.builder(), best->steps));
}

}  // namespace frit::passes
