#include "src/runtime/kernels.h"

#include <algorithm>

#include "src/base/memory_account.h"
#include "src/ops/op_def.h"
#include "src/provider/weight_store.h"
#include "src/runtime/residence.h"
#include "src/runtime/runtime_kernels.h"

namespace frit {
namespace {

class CopyKernel final : public Kernel {
 public:
  StatusOr<Step> Prepare(PrepareContext& context) const override {
    if (context.input(0).dtype == kString) return Unsupported("strings cannot leave the host");
    const size_t bytes = context.input(0).count() * ElementSize(context.input(0).dtype);
    const auto copy = context.node().is("frit.CopyToDevice") ? &Stream::Upload : &Stream::Download;
    return [=](const RunContext& run) { return (run.stream()->*copy)(run.input(0), run.output(0), bytes); };
  }
};

StatusOr<std::unique_ptr<Kernel>> CompileNode(const Node& node, const KernelTable& runtime_kernels,
                                              WeightStore& weights) {
  if (node.def().is(Trait::kView) || node.def().is(Trait::kShapeOnly)) return nullptr;
  if (IsCopy(node)) return std::make_unique<CopyKernel>();
  return RunsInRuntime(node) ? runtime_kernels.Compile(node, weights) : node.provider->Compile(node, weights);
}

// The size of the large weights that the node alone reads, on the host. Packing them is most of a session's start.
size_t HostWeightBytes(const Node& node, const CompileContext& context) {
  constexpr size_t kLarge = 32 << 10;
  if (node.provider != context.providers.back().get() || node.def().is(Trait::kSelfSized)) return 0;
  size_t bytes = 0;
  for (const Value* input : node.inputs()) {
    if (input == nullptr || input->constant() == nullptr || input->constant()->bytes() < kLarge) continue;
    if (input->only_user() == nullptr) return 0;
    bytes += input->constant()->bytes();
  }
  return bytes;
}

// Hands out the kernels in the graph's order. Those with large weights are compiled ahead, side by side, in batches
// that are small beside the model, since a batch holds its weights twice.
class KernelQueue {
 public:
  KernelQueue(const Graph& graph, const CompileContext& context)
      : runtime_kernels_(RuntimeKernels(context)), weights_(*context.weights) {
    size_t total = 0;
    for (const Node* node : graph.nodes()) {
      if (const size_t bytes = HostWeightBytes(*node, context); bytes > 0)
        total += heavy_.emplace_back(node, bytes).bytes;
    }
    constexpr size_t kWorthThreads = 4 << 20;
    pool_ = std::make_unique<ThreadPool>(total >= kWorthThreads ? context.threads : 1);
    batch_bytes_ = total / 16;
  }

  ThreadPool& pool() const { return *pool_; }

  StatusOr<std::unique_ptr<Kernel>> Take(const Node& node) {
    if (taken_ == heavy_.size() || heavy_[taken_].node != &node) return CompileNode(node, runtime_kernels_, weights_);
    if (taken_ == compiled_) {
      for (size_t bytes = 0; compiled_ < heavy_.size() && bytes <= batch_bytes_;) bytes += heavy_[compiled_++].bytes;
      MemoryAccount* account = MemoryAccount::Current();
      pool_->ForEach(static_cast<int64_t>(compiled_ - taken_), [&](int64_t index, int /*worker*/) {
        const MemoryAccount::Scope scope(account);
        Heavy& heavy = heavy_[taken_ + index];
        heavy.kernel = CompileNode(*heavy.node, runtime_kernels_, weights_);
      });
    }
    return std::move(heavy_[taken_++].kernel);
  }

 private:
  struct Heavy {
    Heavy(const Node* node, size_t bytes) : node(node), bytes(bytes) {}

    const Node* node;
    size_t bytes;
    StatusOr<std::unique_ptr<Kernel>> kernel;
  };

  KernelTable runtime_kernels_;
  WeightStore& weights_;
  std::vector<Heavy> heavy_;
  std::unique_ptr<ThreadPool> pool_;
  size_t batch_bytes_;
  size_t taken_ = 0;
  size_t compiled_ = 0;
};

// Any other constant reaches plans, bodies or the caller as a tensor, which must then be the session's own.
bool OnlyStepsRead(const Value& constant) {
  return std::ranges::none_of(constant.uses(), [](const Use& use) {
    return use.node->is_return() || use.node->def().is(Trait::kSelfSized) || use.node->def().is(Trait::kView) ||
           use.node->def().input(use.index)->read_at_plan_time;
  });
}

}  // namespace

StatusOr<CompiledKernels> CompiledKernels::Compile(Graph& graph, const CompileContext& context) {
  if (context.weights == nullptr) {
    WeightStore weights;
    CompileContext with_store = context;
    with_store.weights = &weights;
    return Compile(graph, with_store);
  }
  CompiledKernels compiled;
  KernelQueue queue(graph, context);
  std::map<const Provider*, std::unique_ptr<Stream>> streams;
  std::vector<size_t> uses_seen(graph.value_count());
  std::vector<bool> stays(graph.value_count());

  // Each constant is settled as soon as its last reader is compiled, which keeps the peak near the final size.
  const auto settle = [&](Value* constant, bool needed_on_host) -> Status {
    stays[constant->id()] = stays[constant->id()] || needed_on_host;
    if (++uses_seen[constant->id()] < constant->uses().size()) return OkStatus();
    Tensor& tensor = constant->fact.contents;
    if (!stays[constant->id()]) tensor = Tensor();
    FRIT_ASSIGN(tensor, OnlyStepsRead(*constant) ? context.weights->Share(tensor) : tensor.Owned(&queue.pool()));
    compiled.weight_bytes_ += tensor.bytes();
    return OkStatus();
  };

  graph.ReleaseUnusedConstants();
  for (const Node* node : graph.nodes()) {
    StatusOr<std::unique_ptr<Kernel>> kernel = queue.Take(*node);
    FRIT_TRY(Annotate(kernel.status(), node->Describe()));
    if (*kernel != nullptr) compiled.weight_bytes_ += (*kernel)->packed_bytes();
    compiled.kernels_[node] = *std::move(kernel);
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      if (node->input(i) == nullptr || node->input(i)->constant() == nullptr) continue;
      FRIT_ASSIGN(const bool needed_on_host, compiled.Deliver(*node, i, streams));
      FRIT_TRY(settle(node->input(i), needed_on_host));
    }
  }
  for (Value* output : graph.outputs()) {
    if (output->constant() != nullptr) FRIT_TRY(settle(output, true));
  }
  for (const auto& [device, stream] : streams) FRIT_TRY(stream->Synchronize());
  return compiled;
}

StatusOr<bool> CompiledKernels::Deliver(const Node& node, size_t input,
                                        std::map<const Provider*, std::unique_ptr<Stream>>& streams) {
  const Kernel* kernel = Find(node);
  if (kernel != nullptr && kernel->HasPacked(input)) return false;
  const Provider* device = OperandDevice(node, input);
  if (device == nullptr) return true;

  Buffer& buffer = device_constants_[{node.input(input), device}];
  if (buffer != nullptr) return false;
  std::unique_ptr<Stream>& stream = streams[device];
  if (stream == nullptr) {
    FRIT_ASSIGN(stream, device->CreateStream());
  }
  const Tensor& tensor = *node.input(input)->constant();
  FRIT_ASSIGN(buffer, device->Allocate(tensor.bytes()));
  if (tensor.count() > 0) FRIT_TRY(stream->Upload(tensor.data(), buffer.get(), tensor.bytes()));
  weight_bytes_ += tensor.bytes();
  return false;
}

const Kernel* CompiledKernels::Find(const Node& node) const { return kernels_.at(&node).get(); }

const void* CompiledKernels::ConstantData(const Node& node, size_t input) const {
  const Kernel* kernel = Find(node);
  if (kernel != nullptr && kernel->HasPacked(input)) return nullptr;
  const Provider* device = OperandDevice(node, input);
  return device == nullptr ? node.input(input)->fact.contents.data()
                           : device_constants_.at({node.input(input), device}).get();
}

}  // namespace frit
