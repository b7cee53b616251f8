#include "providers/cuda/provider.h"

#include <algorithm>

#include "providers/cuda/operators/families.h"
#include "providers/cuda/supported.h"
#include "src/provider/channels_last.h"
#include "src/provider/overflow/check_overflow.h"
#include "src/provider/padding/skip_padding.h"

namespace frit::cuda {
namespace {

bool HaveWalkableRanks(const Values& values) {
  return std::all_of(values.begin(), values.end(), [](const Value* value) {
    return value == nullptr || (value->has_shape() && value->rank() <= kMaxRank);
  });
}

bool HasChannelsLastForm(const Node& node) {
  if (node.is("Conv") || node.is("ConvTranspose")) return node.input(1)->constant() != nullptr;
  if (node.is("ConvInteger") || node.is("QLinearConv") || node.is("frit.QuantizedConv")) return true;
  return node.is("frit.GroupNormalization") || node.input(0)->rank() <= ResampleArgs::kAxes + 1;
}

class CudaProvider final : public Provider {
 public:
  explicit CudaProvider(std::shared_ptr<const Device> device) : device_(std::move(device)) {
    AddAttention(kernels_, *device_);
    AddBlockQuantized(kernels_, *device_);
    AddChains(kernels_, *device_);
    AddCheckOverflow(kernels_);
    AddConvolutions(kernels_, *device_);
    AddDecoding(kernels_);
    AddDynamicLstm(kernels_, *device_);
    AddElementwise(kernels_);
    AddIndexing(kernels_);
    AddIntegerProducts(kernels_, *device_);
    AddMovement(kernels_);
    AddNormalizations(kernels_);
    AddProducts(kernels_, *device_);
    AddQuantized(kernels_);
    AddRecurrent(kernels_, *device_);
    AddReductions(kernels_);
    AddRemapping(kernels_);
    AddResampling(kernels_, *device_);
    AddSampling(kernels_);
    AddSelection(kernels_);
  }

  std::string_view name() const override { return "cuda"; }
  Capabilities capabilities() const override {
    constexpr int kDLCUDA = 2;
    return {.prefers_few_shapes = true, .writes_half_precision = true, .runs_decoders = true, .dlpack_device = kDLCUDA};
  }

  bool Supports(const Node& node) const override {
    const DataType dtype = node.is("Where") || node.is("ConstantOfShape") ? node.output()->dtype() : KernelType(node);
    return SupportedTypes(node.op()).contains(dtype) && HaveWalkableRanks(node.inputs()) &&
           HaveWalkableRanks(node.outputs()) && kernels_.Supports(node);
  }

  Status Rewrite(Graph& graph, const RewriteOptions& options, RewriteLog& log) const override {
    FRIT_TRY(SkipPadding(graph, this, options, log));
    if (!options.disabled.contains("channels_last")) FRIT_TRY(RunChannelsLast(graph, this, HasChannelsLastForm, log));
    FRIT_TRY(RoundInNormalizations(graph, this, log));
    FRIT_TRY(CheckOverflow(graph, this, options, log));
    MarkTf32(graph, this, options, log);
    MarkMaxAutotune(graph, this, options);
    PrecompileChains(graph, this, *device_);
    return OkStatus();
  }
  StatusOr<std::unique_ptr<Kernel>> Compile(const Node& node, WeightStore& weights) const override {
    return kernels_.Compile(node, weights);
  }

  bool has_own_memory() const override { return true; }
  // An estimate: 20 microseconds for two copies, a launch and a wait.
  int64_t round_trip_cost() const override { return 50'000; }
  StatusOr<Buffer> Allocate(size_t bytes) const override { return device_->Allocate(bytes); }
  StatusOr<std::unique_ptr<Stream>> CreateStream() const override { return DeviceStream::Create(*device_); }

  Facts facts() const override { return device_->facts(); }

  Counts counts() const override {
    const Counters& counters = device_->counters();
    return {{"graph_captures", counters.graph_captures},
            {"failed_graph_captures", counters.failed_graph_captures},
            {"graph_replays", counters.graph_replays},
            {"cublaslt_refusals", counters.cublaslt_refusals},
            {"cudnn_refusals", counters.cudnn_refusals}};
  }

 private:
  std::shared_ptr<const Device> device_;
  KernelTable kernels_;
};

}  // namespace

std::shared_ptr<const Provider> CreateProvider(std::shared_ptr<const Device> device) {
  return std::make_shared<CudaProvider>(std::move(device));
}

}  // namespace frit::cuda
