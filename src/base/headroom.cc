#include "src/base/headroom.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <vector>

#include "src/base/memory_account.h"
#include "src/base/system/system.h"

namespace frit {
namespace {

// For all that is not a buffer: stacks, plans, page tables and the application's next steps.
constexpr size_t kReserve = 16 << 20;
// Asking the system takes some 100 us, which is 1% of the time to touch this much.
constexpr size_t kMaxCredit = 64 << 20;
// What comes with even the smallest tensor.
constexpr size_t kOverhead = 512;
// A smaller block is touched soon enough to count as in use.
constexpr size_t kMinWatched = 1 << 20;

// What may be allocated before the system is asked again.
std::atomic<int64_t> credit = kReserve / 2;

// The system's figures leave out memory that is granted and not yet touched, as an arena is until its run.
class GrantedBlocks {
 public:
  void Add(const Buffer& block, size_t bytes) {
    const std::scoped_lock lock(mutex_);
    blocks_.push_back({block, bytes});
  }

  size_t Untouched() {
    const std::scoped_lock lock(mutex_);
    size_t total = 0;
    std::erase_if(blocks_, [&](const Block& block) {
      const Buffer memory = block.memory.lock();
      const size_t untouched = memory == nullptr ? 0 : os::UntouchedBytes(memory.get(), block.bytes);
      total += untouched;
      return untouched < kMinWatched / 2;
    });
    return total;
  }

 private:
  struct Block {
    std::weak_ptr<void> memory;
    size_t bytes;
  };

  std::mutex mutex_;
  std::vector<Block> blocks_;
};

}  // namespace

Status CheckHeadroom(size_t bytes, const Buffer& block) {
  static auto& granted = *new GrantedBlocks;  // Other threads may allocate while the process exits.
  const bool is_watched = block != nullptr && bytes >= kMinWatched;
  if (is_watched) granted.Add(block, bytes);
  const auto cost = static_cast<int64_t>(std::min(bytes, kMaxCredit) + kOverhead);
  if (credit.fetch_sub(cost, std::memory_order_relaxed) >= cost) return OkStatus();

  // In this order, a page that another thread touches meanwhile is missed once, and never counted twice.
  const os::FreeMemory free = os::FindFreeMemory();
  const size_t needed = granted.Untouched() + (is_watched ? 0 : bytes) + kReserve;
  // Some machines understate their memory, as ZFS does not declare its cache. A caller's own limit knows better.
  const MemoryAccount* account = MemoryAccount::Current();
  const bool asks_group = free.in_group <= free.on_machine || (account != nullptr && account->has_limit(Memory::kHost));
  const size_t available = asks_group ? free.in_group : free.on_machine;
  if (needed > available) {
    credit = 0;
    return absl::ResourceExhaustedError(StrCat(
        "cannot allocate ", bytes,
        " bytes of host memory: ", asks_group ? "the memory limit of the process's cgroup" : "the machine", " leaves ",
        available, " free, and ", needed, " are needed; use smaller inputs, or give the process more memory"));
  }
  credit = static_cast<int64_t>(std::min(kMaxCredit, (available - needed + kReserve) / 2));
  return OkStatus();
}

void CheckHeadroomForText(size_t length) {
  // A shorter one takes little more than its place in a tensor, which is counted.
  if (length > sizeof(std::string) && !CheckHeadroom(length).ok()) throw std::bad_alloc();
}

}  // namespace frit
