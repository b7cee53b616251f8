#include "test/providers/cuda/harness/guards.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <list>

#include "providers/cuda/kernels/arguments.h"
#include "src/ops/transformer/paged_attention.h"

namespace frit::test {
namespace {

using cuda::kVectorBytes;

constexpr uint8_t kPoison = 0xff;  // NaN in every float type.
constexpr int64_t kGuardBytes = 256;

struct Extent {
  size_t bytes = 0;
  size_t shift = 0;  // From a multiple of kVectorBytes.
};

class GuardedBuffer {
 public:
  explicit GuardedBuffer(Extent extent)
      : bytes_(extent.bytes),
        page_(sysconf(_SC_PAGESIZE)),
        open_(RoundUp(bytes_ + kGuardBytes, page_)),
        mapping_(static_cast<uint8_t*>(mmap(nullptr, open_ + page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))),
        data_(mapping_ + open_ - RoundUp(bytes_ + extent.shift, kVectorBytes) + extent.shift) {
    mprotect(mapping_, open_, PROT_READ | PROT_WRITE);
    std::memset(mapping_, kPoison, open_);
  }
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;
  ~GuardedBuffer() { munmap(mapping_, open_ + page_); }

  void* data() const { return data_; }

  bool intact() const {
    const auto is_poison = [](uint8_t byte) { return byte == kPoison; };
    return std::all_of(mapping_, data_, is_poison) && std::all_of(data_ + bytes_, mapping_ + open_, is_poison);
  }

 private:
  int64_t bytes_, page_, open_;
  uint8_t* mapping_;
  uint8_t* data_;
};

struct GuardedStep {
  Status operator()(const RunContext& run) const {
    FRIT_TRY(run.stream()->Synchronize());
    std::list<GuardedBuffer> buffers;
    std::vector<void*> own_inputs(inputs.size());
    std::vector<void*> own_outputs(outputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (run.input(i) == nullptr) continue;
      own_inputs[i] = std::memcpy(buffers.emplace_back(inputs[i]).data(), run.input(i), inputs[i].bytes);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (run.output(i) != nullptr) own_outputs[i] = buffers.emplace_back(outputs[i]).data();
    }
    FRIT_TRY(step(RunContext(own_inputs, own_outputs, buffers.emplace_back(scratch).data(), run.pool(), run.stream())));
    FRIT_TRY(run.stream()->Synchronize());

    for (const GuardedBuffer& buffer : buffers) FRIT_REQUIRE(buffer.intact(), "the step writes outside its operands");
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (has_blocks && (i == kKeyBlocks || i == kValueBlocks)) {
        std::memcpy(const_cast<void*>(run.input(i)), own_inputs[i], inputs[i].bytes);
      }
      FRIT_REQUIRE(own_inputs[i] == nullptr || std::memcmp(own_inputs[i], run.input(i), inputs[i].bytes) == 0,
                   "the step changes input ", i);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (own_outputs[i] != nullptr) std::memcpy(run.output(i), own_outputs[i], outputs[i].bytes);
    }
    return OkStatus();
  }

  Step step;
  std::vector<Extent> inputs, outputs;
  Extent scratch;
  bool has_blocks = false;
};

class GuardedKernel final : public Kernel {
 public:
  GuardedKernel(std::unique_ptr<Kernel> kernel, bool misalign) : kernel_(std::move(kernel)), misalign_(misalign) {}

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    GuardedStep guarded;
    FRIT_ASSIGN(guarded.step, kernel_->Prepare(context));
    for (size_t i = 0; i < context.input_count(); ++i) guarded.inputs.push_back(ExtentOf(context.input(i)));
    for (size_t i = 0; i < context.output_count(); ++i) guarded.outputs.push_back(ExtentOf(context.output(i)));
    guarded.scratch.bytes = context.scratch_bytes();
    guarded.has_blocks = context.node().is("frit.PagedAttention");
    return guarded;
  }

 private:
  Extent ExtentOf(const TensorSpec& spec) const {
    if (spec.dtype == kUndefined) return {};
    return {spec.count() * ElementSize(spec.dtype), misalign_ ? ElementSize(spec.dtype) : 0};
  }

  std::unique_ptr<Kernel> kernel_;
  bool misalign_;
};

class GuardedProvider final : public Provider {
 public:
  GuardedProvider(std::shared_ptr<const Provider> provider, bool misalign)
      : provider_(std::move(provider)), misalign_(misalign) {}

  std::string_view name() const override { return provider_->name(); }
  Capabilities capabilities() const override { return provider_->capabilities(); }
  bool Supports(const Node& node) const override { return provider_->Supports(node); }
  Status Rewrite(Graph& graph, const RewriteOptions& options, RewriteLog& log) const override {
    const auto move_nodes = [&](const Provider* from, const Provider* to) {
      for (Node* node : graph.nodes()) node->provider = node->provider == from ? to : node->provider;
    };
    move_nodes(this, provider_.get());
    const Status status = provider_->Rewrite(graph, options, log);
    move_nodes(provider_.get(), this);
    return status;
  }
  bool has_own_memory() const override { return true; }
  int64_t round_trip_cost() const override { return provider_->round_trip_cost(); }
  StatusOr<Buffer> Allocate(size_t bytes) const override { return provider_->Allocate(bytes); }
  StatusOr<std::unique_ptr<Stream>> CreateStream() const override { return provider_->CreateStream(); }

  StatusOr<std::unique_ptr<Kernel>> Compile(const Node& node, WeightStore& weights) const override {
    FRIT_ASSIGN(std::unique_ptr<Kernel> kernel, provider_->Compile(node, weights));
    return std::make_unique<GuardedKernel>(std::move(kernel), misalign_);
  }

 private:
  std::shared_ptr<const Provider> provider_;
  bool misalign_;
};

}  // namespace

std::shared_ptr<const Provider> WithGuards(std::shared_ptr<const Provider> provider, bool misalign) {
  return std::make_shared<GuardedProvider>(std::move(provider), misalign);
}

}  // namespace frit::test
