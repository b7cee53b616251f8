#include "src/runtime/variants.h"

#include "src/runtime/stop_scope.h"

namespace frit {

StatusOr<const Session*> Variants::Find(Loosening loosening, DataType precision) {
  loosening.distinct_dims |= loosening_.distinct_dims;
  const std::scoped_lock lock(mutex_);
  for (const Variant& variant : variants_) {
    if (variant.loosening == loosening && variant.precision == precision) return variant.session.get();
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
  SessionOptions options = session_.options();
  options.passes.precision = precision;
  FRIT_ASSIGN(std::unique_ptr<Session> session, Session::Compile(source_, needed, options));
  variants_.push_back({std::move(loosening), precision, std::move(session)});
  return variants_.back().session.get();
}

Status Variants::Synchronize() {
  const std::scoped_lock lock(mutex_);
  Status status;
  for (const Variant& variant : variants_) status.Update(variant.session->Synchronize());
  return status;
}

}  // namespace frit
