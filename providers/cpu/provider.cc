#include "providers/cpu/provider.h"

#include "providers/cpu/conv/exact_sums.h"
#include "providers/cpu/conv/kernel.h"
#include "providers/cpu/conv_chain/fuse.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/quantized/block_rewrites.h"
#include "providers/cpu/quantized/run_on_levels.h"
#include "providers/cpu/widen.h"
#include "src/ops/op_def.h"
#include "src/provider/channels_last.h"
#include "src/provider/overflow/check_overflow.h"
#include "src/provider/padding/skip_padding.h"

namespace frit::cpu {
namespace {

bool HasChannelsLastForm(const Node& node) {
  // Integer convolutions, MaxPool, and a Resize that only copies.
  if ((kInt8 | kUint8).contains(node.input(0)->dtype()))
    return !node.is("Resize") || node.attributes.GetString("mode") == "nearest";
  return node.is("Conv") || node.is("ConvTranspose") ? HasChannelsLastKernel(node) : node.output()->dtype() == kFloat32;
}

// A self-sized operator may be given any kind of value, but each built-in kernel reads just one kind.
Status CheckInputKinds(const Node& node) {
  const Kind expected =
      node.is("ai.onnx.ml.DictVectorizer") || node.is("ai.onnx.ml.CastMap") ? Kind::kMap : Kind::kTensor;
  for (const Value* input : node.inputs()) {
    FRIT_REQUIRE(input == nullptr || (input->fact.kind == expected && !input->fact.optional), "input '", input->name,
                 "' is ", input->fact.ToString(), ", expected a ", Name(expected));
  }
  return OkStatus();
}

class CpuProvider final : public Provider {
 public:
  explicit CpuProvider(KernelTable custom) : custom_(std::move(custom)) {}

  std::string_view name() const override { return "cpu"; }
  Capabilities capabilities() const override { return {.is_host = true}; }
  bool Supports(const Node& node) const override {
    return TableFor(node).Supports(node) || (&TableFor(node) != &custom_ && RunsWidened(node, Kernels()));
  }
  Status Rewrite(Graph& graph, const RewriteOptions& options, RewriteLog& log) const override {
    FRIT_TRY(WidenHalfPrecision(graph, this, Kernels()));
    FRIT_TRY(SkipPadding(graph, this, options, log));
    KeepCountsExact(graph, this, log);
    if (!options.disabled.contains("channels_last")) FRIT_TRY(RunChannelsLast(graph, this, HasChannelsLastForm, log));
    FRIT_TRY(RunOnLevels(graph, this, log));
    FRIT_TRY(RewriteBlockProducts(graph, this, log));
    FRIT_TRY(CheckOverflow(graph, this, options, log));
    return FuseConvChains(graph, this, log);
  }
  StatusOr<std::unique_ptr<Kernel>> Compile(const Node& node, WeightStore& weights) const override {
    const KernelTable& table = TableFor(node);
    if (&table != &custom_ && node.def().is(Trait::kSelfSized)) FRIT_TRY(CheckInputKinds(node));
    return table.Compile(node, weights);
  }

 private:
  const KernelTable& TableFor(const Node& node) const {
    return custom_.Find(node.op()) != nullptr ? custom_ : Kernels();
  }

  KernelTable custom_;
};

}  // namespace

std::shared_ptr<const Provider> CreateProvider(KernelTable custom) {
  return std::make_shared<CpuProvider>(std::move(custom));
}

}  // namespace frit::cpu
