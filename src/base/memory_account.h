#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <set>

#include "absl/functional/function_ref.h"
#include "src/base/memory.h"

namespace frit {

enum class Memory : uint8_t { kHost, kDevice };

// Counts the buffers of one session, from allocation to release, and holds them to its limits.
class MemoryAccount : public std::enable_shared_from_this<MemoryAccount> {
 public:
  // By Memory. Zero is no limit.
  using Limits = std::array<size_t, 2>;

  // While one lives, what its thread allocates is charged to `account`, which may be null.
  class Scope {
   public:
    explicit Scope(MemoryAccount* account);
    Scope(const Scope&) = delete;
    ~Scope();

   private:
    MemoryAccount* outer_;
  };

  // Memory that is kept only to save time.
  class Cache {
   public:
    virtual void Trim() = 0;

   protected:
    ~Cache() = default;
  };

  // Null outside any scope.
  static MemoryAccount* Current();
  // Charges the current account for what `allocate` gives. It trims the caches before it gives up.
  static StatusOr<Buffer> Charge(Memory memory, size_t bytes, absl::FunctionRef<StatusOr<Buffer>()> allocate);

  // The most that one buffer could take: the current account's limit, or on the host the machine's memory.
  static size_t Ceiling(Memory memory);

  explicit MemoryAccount(Limits limits) : limits_(limits) {}

  size_t used(Memory memory) const { return used_[static_cast<size_t>(memory)]; }
  bool has_limit(Memory memory) const { return limits_[static_cast<size_t>(memory)] > 0; }

  void AddCache(Cache& cache);
  void RemoveCache(Cache& cache);
  void Trim();

 private:
  struct Entry;

  StatusOr<Buffer> TryCharge(Memory memory, size_t bytes, absl::FunctionRef<StatusOr<Buffer>()> allocate);

  const Limits limits_;
  std::array<std::atomic<size_t>, 2> used_ = {};
  std::mutex mutex_;
  std::set<Cache*> caches_;
};

}  // namespace frit
