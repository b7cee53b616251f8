#pragma once

#include <memory>
#include <mutex>
#include <ranges>
#include <utility>
#include <vector>

#include "providers/cuda/device.h"

namespace frit::cuda {

// Gives equal calls one Product for as long as any step holds it, so that a model's layers are planned and tuned once.
template <class Call>
class SharedPlans {
 public:
  using Plan = StatusOr<std::shared_ptr<const Product>>;

  Plan Get(const Call& call, absl::FunctionRef<Plan()> make) {
    const std::scoped_lock lock(mutex_);
    for (const auto& [known, product] : std::views::reverse(plans_)) {
      if (known != call) continue;
      if (std::shared_ptr<const Product> alive = product.lock()) return alive;
    }
    FRIT_ASSIGN(std::shared_ptr<const Product> product, make());
    std::erase_if(plans_, [](const auto& plan) { return plan.second.expired(); });
    plans_.emplace_back(call, product);
    return product;
  }

 private:
  std::mutex mutex_;
  std::vector<std::pair<Call, std::weak_ptr<const Product>>> plans_;  // The latest last.
};

}  // namespace frit::cuda
