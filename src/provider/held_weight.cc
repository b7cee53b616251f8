#include "src/provider/held_weight.h"

namespace frit {

HeldWeight::HeldWeight(Tensor tensor, bool is_mapped) : tensor_(std::move(tensor)), is_mapped_(is_mapped) {
  if (!is_mapped && MemoryAccount::Current() != nullptr) payer_ = MemoryAccount::Current()->shared_from_this();
}

StatusOr<Buffer> HeldWeight::Lend() {
  Buffer elements(shared_from_this(), const_cast<void*>(tensor_.data()));
  const MemoryAccount* account = MemoryAccount::Current();
  if (account == payer_.get()) return elements;
  const std::scoped_lock lock(mutex_);
  // A loan keeps its account alive, so no other account has taken the address of one that is still out.
  std::erase_if(loans_, [](const auto& loan) { return loan.second.expired(); });
  if (Buffer loan = loans_[account].lock()) return loan;
  FRIT_ASSIGN(Buffer loan, MemoryAccount::Charge(Memory::kHost, tensor_.bytes(), [&] { return Buffer(elements); }));
  loans_[account] = loan;
  return loan;
}

HeldWeights::Held HeldWeights::Find(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(key);
  return found == entries_.end() ? nullptr : found->second.lock();
}

HeldWeights::Held HeldWeights::FindOrAdd(const std::string& key, Held weight,
                                         absl::FunctionRef<bool(const HeldWeight&)> suits) {
  const std::scoped_lock lock(mutex_);
  if (entries_.size() >= sweep_at_) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * entries_.size() + 1;
  }
  std::weak_ptr<HeldWeight>& entry = entries_[key];
  if (Held found = entry.lock(); found != nullptr && suits(*found)) return found;
  entry = weight;
  return weight;
}

HeldWeights::Held HeldWeights::FindOrAdd(const std::string& key, Held weight) {
  return FindOrAdd(key, std::move(weight), [](const HeldWeight& /*found*/) { return true; });
}

}  // namespace frit
