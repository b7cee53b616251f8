// Device memory, pinned memory and copies.

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "test/providers/cuda/stub/core.h"

namespace frit::test::stub {
namespace {

constexpr size_t kPageBytes = 4096;
// All that cudaMalloc promises.
constexpr size_t kLeastAlignment = 256;
constexpr int kPoison = 0xff;  // NaN in every float type.

// Hands out each address once, so that a stale pointer is always found out.
class Heap {
 public:
  Heap(std::string_view kind, int protection)
      : kind_(kind),
        base_(static_cast<char*>(
            mmap(nullptr, kReserved, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {}

  cudaError_t Allocate(const Call& call, void** memory, size_t bytes) {
    CurrentGpu();
    if (const cudaError_t error = RequireNoCapture(call)) return error;
    if (call.fails() || live_bytes_ + bytes > machine().memory_bytes) return cudaErrorMemoryAllocation;
    char* start = base_ + used_ + kLeastAlignment;
    used_ += RoundUp(kLeastAlignment + bytes + 1, kPageBytes);
    live_[start] = bytes;
    live_bytes_ += bytes;
    CountLive(kind_, 1);
    WithDeviceMemory([&] { *memory = std::memset(start, kPoison, bytes); });
    return cudaSuccess;
  }

  cudaError_t Free(const Call& call, void* start) {
    if (start == nullptr) return cudaSuccess;
    if (const cudaError_t error = RequireNoCapture(call)) return error;
    FinishAllWork();
    const auto freed = live_.extract(static_cast<char*>(start));
    if (!freed) return call.Refuse(cudaErrorInvalidValue, "this is no live ", kind_);
    madvise(static_cast<char*>(start) - kLeastAlignment, kLeastAlignment + freed.mapped(), MADV_DONTNEED);
    live_bytes_ -= freed.mapped();
    CountLive(kind_, -1);
    return cudaSuccess;
  }

  bool Gave(const void* address) const { return Overlap({address, 1}, {base_, used_}); }

  bool Holds(Range range) const {
    const auto* start = static_cast<const char*>(range.start);
    const auto next = live_.upper_bound(start);
    return next != live_.begin() && start + range.bytes <= std::prev(next)->first + std::prev(next)->second;
  }

  void Protect(int protection) { mprotect(base_, used_, protection); }

 private:
  static constexpr size_t kReserved = size_t{16} << 30;

  std::string_view kind_;
  char* base_;
  size_t used_ = 0, live_bytes_ = 0;
  std::map<const char*, size_t> live_;
};

Heap& DeviceHeap() {
  static Heap& heap = *new Heap("device allocation", PROT_NONE);
  return heap;
}

Heap& PinnedHeap() {
  static Heap& heap = *new Heap("pinned allocation", PROT_READ | PROT_WRITE);
  return heap;
}

}  // namespace

bool Overlap(Range a, Range b) {
  const auto first = reinterpret_cast<uintptr_t>(a.start), second = reinterpret_cast<uintptr_t>(b.start);
  return first < second + b.bytes && second < first + a.bytes;
}

bool WasAllocated(const void* address) { return DeviceHeap().Gave(address) || PinnedHeap().Gave(address); }

bool RequireReachable(const Call& call, std::string_view name, Range range, size_t alignment) {
  if (!WasAllocated(range.start)) return call.Refuse(false, name, " is not in memory that a GPU can reach");
  if (!DeviceHeap().Holds(range) && !PinnedHeap().Holds(range)) {
    return call.Refuse(false, name, " has been freed, or runs past the end of its allocation");
  }
  return reinterpret_cast<uintptr_t>(range.start) % alignment == 0 ||
         call.Refuse(false, name, " is not aligned to ", alignment, " bytes");
}

void WithDeviceMemory(absl::FunctionRef<void()> work) {
  static int depth = 0;
  if (depth++ == 0) DeviceHeap().Protect(PROT_READ | PROT_WRITE);
  work();
  if (--depth == 0) DeviceHeap().Protect(PROT_NONE);
}

}  // namespace frit::test::stub

using namespace frit::test::stub;

cudaError_t cudaMalloc(void** memory, size_t bytes) { return DeviceHeap().Allocate(Call(__func__), memory, bytes); }

cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  return PinnedHeap().Allocate(Call(__func__), memory, bytes);
}

cudaError_t cudaFree(void* memory) { return DeviceHeap().Free(Call(__func__), memory); }
cudaError_t cudaFreeHost(void* memory) { return PinnedHeap().Free(Call(__func__), memory); }

// A copy with pageable memory might be done before the call returns, but nothing promises that.
cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  const Call call(__func__);
  if (Overlap({source, bytes}, {target, bytes})) return call.Refuse(cudaErrorInvalidValue, "the two ends overlap");
  Work work{.is_kernel = false};
  work.run = [=] {
    std::copy_n(static_cast<const char*>(source), bytes, static_cast<char*>(target));
    return frit::OkStatus();
  };
  for (const void* end : {source, static_cast<const void*>(target)}) {
    if (WasAllocated(end)) work.memory.push_back({end, bytes});
  }
  return Enqueue(call, stream, std::move(work));
}

cudaError_t cudaMemsetAsync(void* target, int value, size_t bytes, cudaStream_t stream) {
  const auto fill = [=] {
    std::memset(target, value, bytes);
    return frit::OkStatus();
  };
  return Enqueue(Call(__func__), stream, {.run = fill, .memory = {{target, bytes}}, .is_kernel = false});
}
