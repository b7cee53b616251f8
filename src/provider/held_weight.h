#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "src/base/memory_account.h"
#include "src/base/tensor.h"

namespace frit {

// A weight that never changes, and that any number of sessions hold.
class HeldWeight : public std::enable_shared_from_this<HeldWeight> {
 public:
  // A tensor that is not mapped has been charged to the current account.
  HeldWeight(Tensor tensor, bool is_mapped);

  const Tensor& tensor() const { return tensor_; }
  bool is_mapped() const { return is_mapped_; }
  // The elements, which keep this alive. The current account is charged for them, unless it is already.
  StatusOr<Buffer> Lend();

 private:
  const Tensor tensor_;
  const bool is_mapped_;
  std::shared_ptr<MemoryAccount> payer_;
  std::mutex mutex_;
  std::map<const MemoryAccount*, std::weak_ptr<void>> loans_;
};

// Finds the weights that something still holds, from any thread.
class HeldWeights {
 public:
  using Held = std::shared_ptr<HeldWeight>;

  // Null if there is none.
  Held Find(const std::string& key);
  // Gives the weight that has this key, if `suits` accepts it. Otherwise `weight` takes its place, and is given back.
  Held FindOrAdd(const std::string& key, Held weight, absl::FunctionRef<bool(const HeldWeight&)> suits);
  Held FindOrAdd(const std::string& key, Held weight);

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<HeldWeight>> entries_;
  size_t sweep_at_ = 0;
};

}  // namespace frit
