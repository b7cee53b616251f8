#include <algorithm>
#include <cmath>
#include <map>

#include "providers/cuda/operators/map.h"
#include "providers/cuda/supported.h"
#include "src/graph/constants.h"

namespace frit::cuda {
namespace {

// Truth values are exact in float32, but integers are not.
bool IsChainType(const Value* value) { return value != nullptr && (kRealTypes | kBool).contains(value->dtype()); }

// Casts take quantised tensors into and out of a chain. Bytes are exact in float32, and int32 is read as float32.
bool CastsLevels(const Node& step) {
  if (!step.is("Cast")) return false;
  const DataType from = step.input(0)->dtype(), to = step.output()->dtype();
  return from == kInt32 ? to == kFloat32
                        : (kRealTypes | kByteTypes).contains(from) && (kRealTypes | kByteTypes).contains(to);
}

// Where Frit chose float16, only the result is rounded: no check would see an overflow inside a chain.
Function CastTo(DataType dtype, const Graph& graph) {
  if (dtype == kBool) return {Operation::kOr};
  if (kByteTypes.contains(dtype)) return {dtype == kInt8 ? Operation::kWrapToInt8 : Operation::kWrapToUint8};
  if (dtype == kFloat32 || (dtype == kFloat16 && graph.rounded_to_float16)) return {};
  return {dtype == kFloat16 ? Operation::kRoundToFloat16 : Operation::kRoundToBFloat16};
}

// Empty if the node's body has a step that no kernel computes.
std::optional<Chain> ChainOf(const Node& node) {
  const auto is_element = [](const Value* input) { return kElementTypes.contains(input->dtype()); };
  if (node.inputs().size() > kMaxChainInputs || !std::ranges::all_of(node.inputs(), is_element)) return std::nullopt;
  const Graph& body = node.attributes.GetGraph("body");
  Chain chain{.output = ElementOf(node.output()->dtype())};
  std::map<const Value*, int> numbers;
  for (const Value* input : body.inputs()) {
    numbers[input] = static_cast<int>(chain.inputs.size());
    chain.inputs.push_back(ElementOf(input->dtype()));
  }
  const auto add = [&](const Chain::Step& step) {
    chain.steps.push_back(step);
    return static_cast<int>(chain.inputs.size() + chain.steps.size()) - 1;
  };
  const auto number_of = [&](const Value* value) {
    const std::optional<double> literal = ScalarOf(value);
    return literal ? add({{Operation::kConstant, static_cast<float>(*literal)}}) : numbers.at(value);
  };
  for (const Node* part : body.nodes()) {
    const std::optional<Function> function = FunctionOf(part->op(), part->attributes);
    const bool casts_levels = CastsLevels(*part);
    if (!function || !(casts_levels || IsChainType(part->output()))) return std::nullopt;
    Chain::Step step{part->is("Cast") ? CastTo(part->output()->dtype(), node.graph()) : *function};
    for (size_t n = 0; n < step.operands.size(); ++n) {
      if (const Value* operand = part->input(n)) {
        // A literal exponent may be an integer.
        if (!casts_levels && !IsChainType(operand) && (n == 0 || !ScalarOf(operand))) return std::nullopt;
        step.operands[n] = number_of(operand);
      } else {
        const Function open_bound = {Operation::kConstant, n == 1 ? -HUGE_VALF : HUGE_VALF};
        step.operands[n] = part->is("Clip") ? add({open_bound}) : step.operands[0];
      }
    }
    numbers[part->output()] = add(step);
  }
  if (chain.steps.empty() || body.outputs()[0] != body.nodes().back()->output()) return std::nullopt;
  return chain;
}

class ChainKernel final : public Kernel {
 public:
  explicit ChainKernel(const ChainKernels& kernels) : kernels_(kernels) {}

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    return [this, map = PlannedMap<kMaxChainInputs>(context)](const RunContext& run) {
      ChainArgs args;
      const bool packs = map.Bind(run, args);
      return Launch(run, packs ? kernels_.by_pack : kernels_.by_element, map.items(packs), args);
    };
  }

 private:
  ChainKernels kernels_;
};

}  // namespace

void PrecompileChains(const Graph& graph, const Provider* provider, const Device& device) {
  std::vector<Chain> chains;
  for (const Node* node : graph.nodes()) {
    // Nodes that the rewrites added are not placed yet.
    if (!node->is("frit.Elementwise") || (node->provider != provider && node->provider != nullptr)) continue;
    if (std::optional<Chain> chain = ChainOf(*node)) chains.push_back(*std::move(chain));
  }
  device.PrecompileChains(chains);
}

void AddChains(KernelTable& table, const Device& device) {
  const auto compile = [&device](const Node& node) -> StatusOr<std::unique_ptr<Kernel>> {
    FRIT_ASSIGN(const ChainKernels kernels, device.CompileChain(*ChainOf(node)));
    return std::make_unique<ChainKernel>(kernels);
  };
  table.AddFactory("frit.Elementwise", kAllTypes, compile).accepts = [](const Node& node) {
    return ChainOf(node).has_value();
  };
}

}  // namespace frit::cuda
