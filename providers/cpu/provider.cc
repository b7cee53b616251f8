#include "providers/cpu/provider.h"

#include "providers/cpu/conv/kernel.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/padding/skip_padding.h"
#include "providers/cpu/widen.h"
#include "src/provider/channels_last.h"

namespace frit::cpu {
namespace {

bool HasChannelsLastForm(const Node& node) {
  // Integer convolutions and MaxPool.
  if ((kInt8 | kUint8).contains(node.input(0)->dtype())) return !node.is("Resize");
  return node.is("Conv") || node.is("ConvTranspose") ? HasChannelsLastKernel(node) : node.output()->dtype() == kFloat32;
}

class CpuProvider final : public Provider {
 public:
  explicit CpuProvider(Options options) : options_(std::move(options)) {}

  std::string_view name() const override { return "cpu"; }
  bool Supports(const Node& node) const override {
    return TableFor(node).Supports(node) || (&TableFor(node) != &options_.custom && RunsWidened(node, Kernels()));
  }
  Status Rewrite(Graph& graph, RewriteLog& log) const override {
    FRIT_TRY(WidenHalfPrecision(graph, this, Kernels(), log));
    if (!options_.disabled.contains("skip_padding")) FRIT_TRY(SkipPadding(graph, this, options_.zero_padding, log));
    return options_.disabled.contains("channels_last") ? OkStatus()
                                                       : RunChannelsLast(graph, this, HasChannelsLastForm, log);
  }
  StatusOr<std::unique_ptr<Kernel>> Compile(const Node& node) const override { return TableFor(node).Compile(node); }

 private:
  const KernelTable& TableFor(const Node& node) const {
    return options_.custom.Find(node.op()) != nullptr ? options_.custom : Kernels();
  }

  Options options_;
};

}  // namespace

std::shared_ptr<const Provider> CreateProvider(Options options) {
  return std::make_shared<CpuProvider>(std::move(options));
}

}  // namespace frit::cpu
