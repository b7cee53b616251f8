#include "src/base/weight_pages.h"

#include <mutex>

#include "src/base/headroom.h"
#include "src/base/memory_account.h"
#include "src/base/pages.h"
#include "src/base/system/system.h"

namespace frit {
namespace {

// A smaller weight is not worth a system call, and a larger one fills huge pages of its own.
constexpr size_t kSmallest = 64 << 10, kLargest = 4 * kHugePage;
constexpr size_t kSlabBytes = 8 * kLargest;

// Hands out a slab from front to back, and never any part twice. A slab lasts as long as some weight lies in it.
class Slabs {
 public:
  StatusOr<Buffer> Allocate(size_t bytes) {
    bytes = RoundUp(static_cast<int64_t>(bytes), static_cast<int64_t>(os::PageSize()));
    const std::scoped_lock lock(mutex_);
    Buffer slab = current_.lock();
    if (slab == nullptr || used_ + bytes > kSlabBytes) {
      // The last weight's huge page may reach past it.
      if (slab != nullptr) os::DiscardPages(static_cast<char*>(slab.get()) + used_, kSlabBytes - used_);
      FRIT_ASSIGN(slab, ReserveSlab());
      current_ = slab;
      used_ = 0;
    }
    void* start = static_cast<char*>(slab.get()) + std::exchange(used_, used_ + bytes);
    Buffer buffer(start, [slab = std::move(slab), bytes](void* memory) mutable {
      os::DiscardPages(memory, bytes);
      slab = nullptr;
    });
    FRIT_TRY(CheckHeadroom(bytes, buffer));
    return buffer;
  }

 private:
  static StatusOr<Buffer> ReserveSlab() {
    FRIT_ASSIGN(const Buffer pages, ReservePages(kSlabBytes + kHugePage));
    void* start = static_cast<char*>(pages.get()) + -reinterpret_cast<uintptr_t>(pages.get()) % kHugePage;
    // The first is left in small pages, which keeps a small model small.
    PreferHugePages(static_cast<char*>(start) + kHugePage, kSlabBytes - kHugePage);
    return Buffer(pages, start);
  }

  std::mutex mutex_;
  std::weak_ptr<void> current_;
  size_t used_ = 0;
};

}  // namespace

StatusOr<Tensor> AllocateWeight(DataType dtype, Shape shape) {
  static auto& slabs = *new Slabs;  // Other threads may load while the process exits.
  FRIT_ASSIGN(const size_t bytes, CheckedByteSize(shape, ElementSize(dtype)));
  if (!kHasSpareAddresses || bytes < kSmallest || bytes > kLargest) return Tensor::Allocate(dtype, std::move(shape));
  FRIT_ASSIGN(Buffer buffer, MemoryAccount::Charge(Memory::kHost, bytes, [&] { return slabs.Allocate(bytes); }));
  return Tensor::Share(dtype, std::move(shape), std::move(buffer));
}

}  // namespace frit
