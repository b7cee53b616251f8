#include "src/runtime/variants.h"

#include "src/runtime/stop_scope.h"

namespace frit {

StatusOr<const Session*> Variants::Find(Loosening loosening) {
  loosening.distinct_dims |= loosening_.distinct_dims;
  const std::scoped_lock lock(mutex_);
  for (const auto& [key, variant] : variants_) {
    if (key == loosening) return variant.get();
  }
  // Each holds weights.
  constexpr size_t kMaxVariants = 16;
  if (variants_.size() == kMaxVariants) {
    return Unsupported("the model's scalar inputs have been given in over ", kMaxVariants,
                       " combinations of ranks; give them as scalars");
  }
  // A stopped run would leave constants unfolded for all later ones.
  const auto never = [] { return false; };
  const StopScope unstoppable(never);
  Loosening needed = loosening;
  FRIT_ASSIGN(std::unique_ptr<Session> variant, Session::Compile(source_, needed, session_.options()));
  return variants_.emplace_back(std::move(loosening), std::move(variant)).second.get();
}

Status Variants::Synchronize() {
  const std::scoped_lock lock(mutex_);
  Status status;
  for (const auto& [key, variant] : variants_) status.Update(variant->Synchronize());
  return status;
}

}  // namespace frit
