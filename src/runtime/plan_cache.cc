#include "src/runtime/plan_cache.h"

namespace frit {
namespace {

void Append(Span<const int64_t> numbers, std::string& key) {
  key.append(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(int64_t));
}

}  // namespace

std::shared_ptr<const Plan> PlanCache::Find(std::string_view key) {
  const std::scoped_lock lock(mutex_);
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->second;
}

void PlanCache::Add(std::string key, std::shared_ptr<const Plan> plan) {
  const std::scoped_lock lock(mutex_);
  if (index_.contains(key)) return;  // A concurrent run made the same plan.
  Entries added;                     // Joins the others only once nothing can fail.
  added.emplace_front(std::move(key), std::move(plan));
  index_.emplace(added.front().first, added.begin());
  entries_.splice(entries_.begin(), added);
  if (entries_.size() > kCapacity) {
    index_.erase(entries_.back().first);
    entries_.pop_back();
  }
}

void PlanCache::Clear() {
  const std::scoped_lock lock(mutex_);
  index_.clear();
  entries_.clear();
}

void MakePlanKey(const Stage& stage, Span<const Datum> registers, const Bindings& bindings, std::string& key) {
  key.clear();
  for (const Stage::Link& input : stage.inputs) {
    const Tensor& tensor = registers[input.register_index].tensor();
    Append({static_cast<int64_t>(tensor.dtype()), static_cast<int64_t>(tensor.rank())}, key);
    Append(tensor.shape(), key);
    if (input.contents_are_planned) key.append(tensor.data<char>(), tensor.bytes());
  }
  for (const Dim& size : stage.sizes) {
    const std::optional<int64_t> value = size.Evaluate(bindings);
    Append({value.has_value() ? 1 : 0, value.value_or(0)}, key);
  }
}

}  // namespace frit
