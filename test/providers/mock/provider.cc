// The smallest provider with a memory space of its own, which stands in for a GPU in the tests. It has no DLPack code.
//
// It says which nodes it runs and how. The runtime does the rest: it gives the other nodes to the CPU, takes fused
// operators apart if that lets them run here, copies values across the borders, moves the weights once, and lays out an
// arena in this memory.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "src/base/memory_account.h"
#include "src/ops/tensor/strided_view.h"
#include "src/provider/kernel_table.h"
#include "src/provider/module.h"

namespace frit::mock {
namespace {

// 1. Memory. The runtime adds offsets to device addresses but never reads through them. This device's memory is the
// host's at a far-off address, so code that breaks the rule crashes here just as it would with a GPU.

constexpr uintptr_t kDistance = uintptr_t{1} << (sizeof(uintptr_t) > 4 ? 54 : 31);

template <class T>
T* Shifted(T* address, uintptr_t distance) {
  return reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(address) + distance);  // NOLINT(performance-no-int-to-ptr)
}

// Only the device itself may call this: its stream and its kernels.
template <class T>
T* Reach(T* device_address) {
  return Shifted(device_address, 0 - kDistance);
}

StatusOr<Buffer> AllocateOnDevice(size_t bytes) {
  return MemoryAccount::Charge(Memory::kDevice, bytes, [&] {
    const Buffer memory = std::make_shared_for_overwrite<std::max_align_t[]>(bytes / sizeof(std::max_align_t) + 1);
    return Buffer(memory, Shifted(memory.get(), kDistance));
  });
}

// 2. A stream. Each concurrent run gets one, and its steps find it in RunContext::stream(). A real device would queue
// work here and wait in Synchronize; this one does everything at once.

class MockStream final : public Stream {
 public:
  Status Upload(const void* host, void* device, size_t bytes) override {
    std::memcpy(Reach(device), host, bytes);
    return OkStatus();
  }
  Status Download(const void* device, void* host, size_t bytes) override {
    std::memcpy(host, Reach(device), bytes);
    return OkStatus();
  }
  Status Copy(const void* source, void* target, size_t bytes) override {
    std::memmove(Reach(target), Reach(source), bytes);
    return OkStatus();
  }
  Status Follow(void* /*other*/) override { return OkStatus(); }
  Status Precede(void* /*other*/) override { return OkStatus(); }
  Status Synchronize() override { return OkStatus(); }
};

// 3. Kernels. A kernel is prepared once for each set of shapes, which the operator's shape rule has already checked.
// It returns a step: all that is left to do in each run. Runs share steps, so a step keeps no state.

KernelTable::PrepareFunction Unary(float (*function)(float)) {
  return [function](PrepareContext& context) -> StatusOr<Step> {
    return [function, count = context.output(0).count()](const RunContext& run) {
      const float* x = Reach(run.input<float>(0));
      std::transform(x, x + count, Reach(run.output<float>(0)), function);
      return OkStatus();
    };
  };
}

KernelTable::PrepareFunction Binary(float (*function)(float, float)) {
  return [function](PrepareContext& context) -> StatusOr<Step> {
    const TensorSpec& result = context.output(0);
    return [function, count = result.count(), a_view = ExpandView(context.input(0).shape, result.shape),
            b_view = ExpandView(context.input(1).shape, result.shape)](const RunContext& run) {
      const float* a = Reach(run.input<float>(0));
      const float* b = Reach(run.input<float>(1));
      float* y = Reach(run.output<float>(0));
      for (int64_t i = 0; i < count; ++i) y[i] = function(a[a_view.OffsetOf(i)], b[b_view.OffsetOf(i)]);
      return OkStatus();
    };
  };
}

StatusOr<Step> PrepareMatMul(PrepareContext& context) {
  const int64_t depth = context.input(1).shape[0];
  const int64_t columns = context.input(1).shape[1];
  return [depth, columns, count = context.output(0).count()](const RunContext& run) {
    const float* a = Reach(run.input<float>(0));
    const float* b = Reach(run.input<float>(1));
    float* y = Reach(run.output<float>(0));
    for (int64_t i = 0; i < count; ++i) {
      y[i] = 0;
      for (int64_t k = 0; k < depth; ++k) y[i] += a[i / columns * depth + k] * b[k * columns + i % columns];
    }
    return OkStatus();
  };
}

// 4. The provider. It need not run all of an operator: a type set and a predicate narrow each kernel.

class MockProvider final : public Provider {
 public:
  MockProvider() {
    kernels_.Add("Relu", kFloat32, Unary([](float x) { return std::max(x, 0.0F); }));
    kernels_.Add("Tanh", kFloat32, Unary([](float x) { return std::tanh(x); }));
    kernels_.Add("Add", kFloat32, Binary([](float a, float b) { return a + b; }));
    kernels_.Add("Mul", kFloat32, Binary([](float a, float b) { return a * b; }));
    kernels_.Add("MatMul", kFloat32, PrepareMatMul).accepts = [](const Node& node) {
      return node.input(1)->has_shape() && node.input(1)->rank() == 2;
    };
  }

  std::string_view name() const override { return "mock"; }
  Capabilities capabilities() const override { return {.runs_decoders = true}; }
  bool Supports(const Node& node) const override { return kernels_.Supports(node); }
  StatusOr<std::unique_ptr<Kernel>> Compile(const Node& node, WeightStore& weights) const override {
    return kernels_.Compile(node, weights);
  }

  bool has_own_memory() const override { return true; }
  StatusOr<Buffer> Allocate(size_t bytes) const override { return AllocateOnDevice(bytes); }
  StatusOr<std::unique_ptr<Stream>> CreateStream() const override { return std::make_unique<MockStream>(); }

 private:
  KernelTable kernels_;
};

}  // namespace
}  // namespace frit::mock

// 5. The entry point. A provider that needs hardware looks for it here, and says what is missing.
void frit_create_provider(int /*ordinal*/, frit::StatusOr<std::shared_ptr<const frit::Provider>>* provider) {
  *provider = std::make_shared<frit::mock::MockProvider>();
}
