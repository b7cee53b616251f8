#include "src/base/memory_account.h"

#include <algorithm>
#include <utility>

#include "src/base/system/system.h"

namespace frit {
namespace {

thread_local MemoryAccount* current = nullptr;

}  // namespace

// A buffer may outlive its session, so it keeps the account alive.
struct MemoryAccount::Entry {
  ~Entry() {
    buffer = nullptr;
    account->used_[memory] -= bytes;
  }

  std::shared_ptr<MemoryAccount> account;
  size_t memory;
  size_t bytes = 0;
  Buffer buffer;
};

MemoryAccount::Scope::Scope(MemoryAccount* account) : outer_(std::exchange(current, account)) {}

MemoryAccount::Scope::~Scope() { current = outer_; }

MemoryAccount* MemoryAccount::Current() { return current; }

size_t MemoryAccount::Ceiling(Memory memory) {
  static const size_t machine = os::PhysicalMemory();
  const size_t limit = current != nullptr ? current->limits_[static_cast<size_t>(memory)] : 0;
  return std::min(limit > 0 ? limit : SIZE_MAX, memory == Memory::kHost ? machine : SIZE_MAX);
}

StatusOr<Buffer> MemoryAccount::Charge(Memory memory, size_t bytes, absl::FunctionRef<StatusOr<Buffer>()> allocate) {
  if (current == nullptr) return allocate();
  StatusOr<Buffer> buffer = current->TryCharge(memory, bytes, allocate);
  if (!absl::IsResourceExhausted(buffer.status())) return buffer;
  current->Trim();
  return current->TryCharge(memory, bytes, allocate);
}

StatusOr<Buffer> MemoryAccount::TryCharge(Memory memory, size_t bytes, absl::FunctionRef<StatusOr<Buffer>()> allocate) {
  const auto entry = std::make_shared<Entry>();
  entry->account = shared_from_this();
  entry->memory = static_cast<size_t>(memory);
  const size_t limit = limits_[entry->memory];
  size_t used = used_[entry->memory];
  do {
    if (limit > 0 && bytes > limit - used) {
      return absl::ResourceExhaustedError(StrCat("cannot allocate ", bytes, " bytes of ",
                                                 memory == Memory::kHost ? "host" : "device", " memory: ", used,
                                                 " are in use, and the session's limit is ", limit));
    }
  } while (!used_[entry->memory].compare_exchange_weak(used, used + bytes));
  entry->bytes = bytes;
  FRIT_ASSIGN(entry->buffer, allocate());
  return Buffer(entry, entry->buffer.get());
}

void MemoryAccount::AddCache(Cache& cache) {
  const std::scoped_lock lock(mutex_);
  caches_.insert(&cache);
}

void MemoryAccount::RemoveCache(Cache& cache) {
  const std::scoped_lock lock(mutex_);
  caches_.erase(&cache);
}

void MemoryAccount::Trim() {
  const std::scoped_lock lock(mutex_);
  for (Cache* cache : caches_) cache->Trim();
}

}  // namespace frit
