#include "test/providers/cuda/harness/emulated_device.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <functional>

#include "test/providers/cuda/harness/libraries.h"

namespace frit::test {
namespace {

using Work = std::deque<std::function<Status()>>;

// The Python package names cudaStreamLegacy. Here that one never has work left.
bool IsDefaultStream(const void* stream) { return reinterpret_cast<uintptr_t>(stream) == 1; }

// Work happens as late as it may, which shows memory that is reused too early.
class EmulatedQueue final : public cuda::Queue {
 public:
  explicit EmulatedQueue(const EmulatedDevice& device) : device_(device) {}

  void Add(std::function<Status()> task) { work_.push_back(std::move(task)); }

  Status Launch(const cuda::KernelCode& kernel, int64_t items, const void* args) override {
    ++device_.counts.launches;
    const int64_t blocks = std::min(cuda::BlocksFor(kernel, items), device_.largest_grid);
    Add([=, copy = std::string(static_cast<const char*>(args), kernel.args_bytes)] {
      return Emulate(kernel, blocks, copy.data());
    });
    return OkStatus();
  }

  Status Copy(const void* source, void* target, size_t bytes) override {
    Add([=] {
      std::memcpy(target, source, bytes);
      return OkStatus();
    });
    return OkStatus();
  }

  Status Follow(void* other) override {
    if (IsDefaultStream(other)) return OkStatus();
    auto* first = static_cast<EmulatedQueue*>(static_cast<cuda::Queue*>(other));
    Add([first, mark = first->done_ + first->work_.size()] { return first->RunUntil(mark); });
    return OkStatus();
  }

  Status Precede(void* other) override {
    return IsDefaultStream(other) ? Wait() : static_cast<cuda::Queue*>(other)->Follow(static_cast<Queue*>(this));
  }

  Status Wait() override {
    if (!work_.empty()) ++device_.counts.waits;
    return RunUntil(done_ + work_.size());
  }

  Status Mark(int mark) override {
    marks_[mark] = done_ + work_.size();
    return OkStatus();
  }

  Status WaitForMark(int mark) override { return RunUntil(marks_[mark]); }

  StatusOr<std::unique_ptr<cuda::Recording>> Record(absl::FunctionRef<Status()> add_work) override;

 private:
  Status RunUntil(size_t mark) {
    Status status;
    while (done_ < mark) {
      const auto task = std::move(work_.front());
      work_.pop_front();
      ++done_;
      if (status.ok()) status = task();
    }
    return status;
  }

  const EmulatedDevice& device_;
  Work work_;
  size_t done_ = 0, marks_[kMarks] = {};
};

class EmulatedRecording final : public cuda::Recording {
 public:
  EmulatedRecording(Work work, EmulatedDevice::Counts& counts) : work_(std::move(work)), counts_(counts) {
    ++counts_.recordings;
    ++counts_.live_recordings;
  }
  ~EmulatedRecording() override { --counts_.live_recordings; }

  Status Replay(cuda::Queue& queue) const override {
    ++counts_.replays;
    for (const auto& task : work_) static_cast<EmulatedQueue&>(queue).Add(task);
    return OkStatus();
  }

 private:
  Work work_;
  EmulatedDevice::Counts& counts_;
};

StatusOr<std::unique_ptr<cuda::Recording>> EmulatedQueue::Record(absl::FunctionRef<Status()> add_work) {
  Work earlier = std::exchange(work_, {});
  const Status status = add_work();
  Work recorded = std::exchange(work_, std::move(earlier));
  FRIT_TRY(status);
  if (!device_.can_record) return Unsupported("this work cannot be recorded");
  return std::make_unique<EmulatedRecording>(std::move(recorded), device_.counts);
}

template <class Call>
class EmulatedProduct final : public cuda::Product {
 public:
  explicit EmulatedProduct(Call call) : call_(std::move(call)) {}

  size_t workspace_bytes() const override { return 1024; }

  Status Enqueue(cuda::Queue& queue, const cuda::ProductOperands& operands) const override {
    FRIT_REQUIRE(reinterpret_cast<uintptr_t>(operands.workspace) % cuda::kWorkspaceAlignment == 0,
                 "the workspace is misaligned");
    static_cast<EmulatedQueue&>(queue).Add([=, call = call_, bytes = workspace_bytes()] {
      std::memset(operands.workspace, 0xff, bytes);
      Compute(call, operands);
      return OkStatus();
    });
    return OkStatus();
  }

 private:
  Call call_;
};

}  // namespace

StatusOr<Buffer> EmulatedDevice::AllocatePinned(size_t bytes) const {
  const MemoryAccount::Scope uncharged(nullptr);
  return AllocateHost(bytes);
}

StatusOr<Buffer> EmulatedDevice::AllocateUncharged(size_t bytes) const {
  if (bytes > largest_allocation) return absl::ResourceExhaustedError("the device is out of memory");
  FRIT_ASSIGN(const Buffer memory, AllocatePinned(bytes));
  // Whatever still reads the memory finds NaN.
  return Buffer(memory.get(), [memory, bytes](void* data) { std::memset(data, 0xff, bytes); });
}

StatusOr<std::unique_ptr<cuda::Queue>> EmulatedDevice::CreateQueue() const {
  return std::make_unique<EmulatedQueue>(*this);
}

StatusOr<std::shared_ptr<const cuda::Product>> EmulatedDevice::PlanProduct(const cuda::ProductCall& call) const {
  FRIT_TRY(CheckCall(call));
  const bool bare = !call.has_bias && !call.has_c && call.activation == cuda::Operation::kNone;
  if (!bare && !has_epilogues) return Unsupported("no algorithm has this epilogue");
  return std::make_shared<EmulatedProduct<cuda::ProductCall>>(call);
}

StatusOr<std::shared_ptr<const cuda::Product>> EmulatedDevice::PlanConvolution(
    const cuda::ConvolutionCall& call) const {
  FRIT_TRY(CheckCall(call));
  return std::make_shared<EmulatedProduct<cuda::ConvolutionCall>>(call);
}

std::shared_ptr<const cuda::Product> EmulatedDevice::OfferAttention(
    const cuda::AttentionCall& call, const std::shared_ptr<const cuda::Product>& own) const {
  ++counts.offers;
  return has_epilogues && CheckCall(call).ok() ? std::make_shared<EmulatedProduct<cuda::AttentionCall>>(call) : own;
}

StatusOr<cuda::ChainKernels> EmulatedDevice::CompileChain(const cuda::Chain& chain) const {
  const auto code = [&](bool packs) {
    return cuda::KernelFor<cuda::ChainArgs>{{.entry = &chains_.emplace_back(HostKernelOf(chain, packs)),
                                             .threads = cuda::kBlockThreads,
                                             .items_per_block = cuda::kBlockThreads,
                                             .args_bytes = sizeof(cuda::ChainArgs)}};
  };
  return cuda::ChainKernels{code(false), code(true)};
}

}  // namespace frit::test
